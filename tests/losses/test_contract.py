"""What every loss owes the solvers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from support.losses import SMOOTH, coded, example

from hoerl import losses
from hoerl.core.grammar import resolve


@pytest.fixture(params=SMOOTH)
def case(request):
    loss = SMOOTH[request.param]
    _, y, weights = example(request.param, n=14)
    y = coded(request.param, y)
    return loss, y, np.random.default_rng(1).normal(size=(len(y), loss.outputs(y))), weights


def differences(function, f):
    steps = 1e-5 * np.eye(f.size).reshape(-1, *f.shape)
    return np.array([np.ravel(function(f + h) - function(f - h)) for h in steps]) / 2e-5


def test_every_named_smooth_loss_is_under_contract():
    named = {kind for kind in losses.Loss.members().values() if kind.kind == "smooth"}
    ours = {kind for kind in named if kind.__module__.startswith("hoerl.losses")}
    assert ours <= {type(loss) for loss in SMOOTH.values()}


def test_gradient(case):
    loss, y, f, weights = case
    expected = differences(lambda f: loss.totals(y, f, weights).value, f)
    assert_allclose(loss.totals(y, f, weights).gradient.ravel(), expected.ravel(), atol=1e-7)


def test_hessian(case):
    loss, y, f, weights = case
    n, outputs = f.shape
    hessian = loss.hessian(y, f, weights)
    x, acts_on = np.repeat(np.eye(n), outputs, axis=1), np.tile(np.arange(outputs), n)
    coupling = sum(factor.T @ factor for factor in hessian.factors(x.__getitem__, acts_on))
    expected = differences(lambda f: loss.totals(y, f, weights).gradient, f)
    assert_allclose(np.diag(hessian.diagonal.ravel()) - coupling, expected, atol=1e-5)


@pytest.mark.parametrize("shrink", [0.0, 0.5, 0.95])
def test_the_conjugate_is_within_its_bounds(case, shrink):
    loss, y, f, weights = case
    value, gradient, dispersion = loss.totals(y, f, weights)
    dual = shrink * gradient.ravel()

    def tilted(flat):
        terms = loss.totals(y, flat.reshape(f.shape), weights)
        return terms.value - dual @ flat, terms.gradient.ravel() - dual

    least = minimize(tilted, f.ravel(), jac=True, method="L-BFGS-B", tol=1e-14).fun
    slack = tilted(f.ravel())[0] - least
    convexity = (1 - shrink) * (value - loss.total_saturated(y, weights))
    assert slack <= convexity + 1e-7
    assert dispersion is None or slack <= (1 - shrink) ** 2 * dispersion + 1e-7
    assert shrink > 0 or slack == pytest.approx(convexity, abs=1e-4)


def test_weights_scale_drop_and_repeat(case):
    loss, y, f, weights = case
    total = loss.totals(y, f, weights)
    assert_allclose(loss.totals(y, f, 1000 * weights).value, 1000 * total.value)
    assert_allclose(loss.value(y, f).sum(), loss.totals(y, f, np.ones(len(y))).value)
    counts = np.arange(len(y)) % (2 if getattr(loss, "ties", "") == "efron" else 3)
    rows = np.repeat(np.arange(len(y)), counts)

    def excess(y, f, weights):
        return loss.totals(y, f, weights).value - loss.total_saturated(y, weights)

    assert_allclose(excess(y, f, counts * 1.0), excess(y[rows], f[rows], np.ones(len(rows))))


def test_leading_axes_are_independent(case):
    loss, y, f, weights = case
    stacked, both = np.stack([f, -2 * f]), np.stack([weights, weights[::-1]])
    totals, second = loss.totals(y, stacked, both), loss.totals(y, -2 * f, weights[::-1])
    assert_allclose(totals.value[1], second.value)
    assert_allclose(totals.gradient[1], second.gradient)
    assert_allclose(loss.value(y, stacked)[1], loss.value(y, -2 * f))


@pytest.mark.parametrize("size", [50, 1e4, 1e12])
def test_extreme_predictions_stay_finite(case, size):
    loss, y, f, weights = case
    value, gradient, _ = loss.totals(y, size * f, weights)
    assert np.isfinite(value)
    assert value > loss.totals(y, f, weights).value
    assert np.isfinite(gradient).all()
    assert (loss.hessian(y, size * f, weights).diagonal >= 0).all()


@pytest.mark.parametrize("text", ["huber(delta=2)", "tweedie(power=1.2)", "cox(ties='breslow')"])
def test_text_and_pickle_round_trip(text):
    assert str(pickle.loads(pickle.dumps(resolve(text, losses.Loss)))) == text


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (losses.Poisson(), [[1], [-2]], "y >= 0, but y is -2 in row 1"),
        (losses.Gamma(), [[0], [2]], "y > 0, but y is 0 in row 0"),
        (losses.Tweedie(2), [[1], [0]], "y > 0"),
        (losses.Poisson(), [[1, 2]], "one response"),
        (losses.Cox(), [[1], [2]], "time and event"),
        (losses.Cox(), [[1, 1], [2, 2]], "is 2 in row 1"),
        (losses.Cox(), [[1, 0], [2, 0]], "censored"),
        (losses.ExponentialFamily(np.exp), [[0], [1e6], [-1]], "range of b'.*row 2"),
        (SMOOTH["family"], [[0], [3], [3.5]], "row 2"),
        (losses.ExponentialFamily(lambda f: np.log1p(np.exp(f))), [[1], [0], [2]], "row 2"),
        (losses.ExponentialFamily(lambda f: -np.log(-f)), [[1e-3], [50], [-1]], "row 2"),
    ],
)
def test_a_response_out_of_range_is_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        loss.response(np.array(y, dtype=float))


@pytest.mark.parametrize(
    ("phi", "reason"),
    [
        (lambda m: 1 / (1 + np.exp(m)), "not convex"),
        (lambda m: np.maximum(0, -m), "not differentiable at 0"),
        (lambda m: np.maximum(1 - 2 * m, np.maximum(1 - m, 0)), "not differentiable at 0"),
        (lambda m: m**2, "must be negative"),
        (np.exp, "must be negative"),
        (lambda m: -m, "no lower bound"),
        (lambda m: max(0, 1 - m), "NumPy arrays"),
        ("m", "Python functions"),
    ],
)
def test_an_unfit_margin_is_refused(phi, reason):
    with pytest.raises(ValueError, match=reason):
        losses.Margin(phi)


def test_a_wrong_derivative_is_refused():
    with pytest.raises(ValueError, match="not that of b"):
        losses.ExponentialFamily(np.exp, derivative=np.sinh)


@pytest.mark.parametrize(
    ("phi", "known"),
    [
        (lambda m: np.log1p(np.exp(-m)), losses.Logistic()),
        (lambda m: np.maximum(0, 1 - m) ** 2, losses.SquaredHinge()),
        (lambda m: np.exp(-m), losses.Exponential()),
    ],
)
def test_a_margin_matches_its_closed_form(phi, known):
    f = np.r_[np.linspace(-6, 6, 50), 1 + np.array([-1e-3, -1e-5, 1e-4])][:, None]
    y = np.ones_like(f)
    loss = losses.Margin(phi).adapted(y, y[:, 0])
    assert_allclose(loss.terms(y, f).gradient, known.terms(y, f).gradient, rtol=1e-9, atol=1e-9)
    assert_allclose(loss.probabilities(f), known.probabilities(f), atol=1e-9)


def test_default_delta_follows_units_and_weights():
    y = np.r_[np.zeros(30), np.arange(1.0, 11)][:, None]
    counts = np.arange(40) % 3 + 1
    delta = losses.Huber().adapted(y, counts * 1.0).delta
    repeated = np.repeat(7 * y - 3, counts, axis=0)
    assert losses.Huber().adapted(repeated, np.ones(len(repeated))).delta == pytest.approx(
        7 * delta
    )
