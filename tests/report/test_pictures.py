import html
import os
import re
import shlex
import shutil
import subprocess
import sys
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support.command import edited, homes, mapped, output, refusal, written
from support.kept_models import COMMANDS, FOLDER, TABLE

import hoerl
from hoerl.report import plots

MARKUP = "<script>document.title='run'</script>\"$\\oops{$"


def drawn(model, *arguments, **options):
    return model.plot(*arguments, **options, ax=Figure().subplots())


def kept(kind):
    model = hoerl.load(FOLDER / "format-1" / f"{kind}.hoerl")
    table = pd.read_csv(TABLE, parse_dates=["day"])
    target = model.origin_.roles.get("target")
    return model, table[model.columns_.names], target and table[target].squeeze()


@pytest.fixture(scope="module")
def lasso():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 5)) * [1, 10, 1, 1, 100]
    y = X @ [1, -0.3, 0, 0, 0.02] + rng.normal(size=100)
    return hoerl.Regressor(penalty="lasso", rule="1se").fit(X, y), X, y


@pytest.mark.parametrize("kind", COMMANDS)
def test_every_kind_draws_its_function_first(kind):
    model, X, y = kept(kind)
    pictures = plots.pictures(model, plots.Given(X, y))
    assert pictures[0].kind in ("coefficients", "effect", "trend", "density")
    for picture in pictures:
        picture.draw_on(ax := Figure().subplots())
        assert ax.has_data()
        assert ax.get_xlabel()


def test_linear_plots_show_the_fit(lasso):
    model, X, y = lasso
    bars, effects = drawn(model), model.path_.coef * X.std(axis=0)
    assert [tick.get_text() for tick in bars.get_yticklabels()] == ["x1", "x4", "x0"]
    widths = [bar.get_width() for bar in bars.patches]
    np.testing.assert_allclose(widths, (model.coef_ * X.std(axis=0))[[1, 4, 0]])
    lines = drawn(model, "path").lines
    np.testing.assert_allclose(lines[0].get_xydata().T, [model.path_.lam, effects[:, 1]])
    assert lines[-1].get_xdata()[0] == model.lam_

    points, _, (error_bars,) = drawn(model, "tuning").containers[0]
    np.testing.assert_allclose(points.get_ydata(), model.path_.score)
    lengths = np.ptp(error_bars.get_segments(), axis=1)[:, 1]
    np.testing.assert_allclose(lengths, 2 * model.path_.score_se)

    predicted, residuals = drawn(model, "residuals", X, y).collections[0].get_offsets().T
    np.testing.assert_allclose([predicted, residuals], [model.predict(X), y - model.predict(X)])
    assert drawn(model, "residuals").collections[0].get_offsets()[:, 1].std() > residuals.std()


def test_an_effect_has_the_band_of_predict_terms():
    model = kept("spline")[0]
    ax = drawn(model, "effect", of="spline(a)")
    x, y = ax.lines[0].get_data()
    effect, std = model.predict_terms(pd.DataFrame({"a": x}))["spline(a)"]
    np.testing.assert_allclose(y, effect, atol=1e-12)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((effect + 1.96 * std).max())


def test_a_true_model_is_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = np.where(rng.logistic(size=4000) < 2 * X[:, 0], "yes", "no")
    model = hoerl.Classifier(lam=[1e-4], cv=3).fit(X, y)
    for rows in ((), (X, y)):
        predicted, observed = drawn(model, "calibration", *rows).lines[0].get_data()
        assert np.ptp(predicted) > 0.8
        np.testing.assert_allclose(observed, predicted, atol=0.07)


def test_a_plot_that_does_not_apply_says_which_do(lasso):
    with pytest.raises(ValueError, match=r"needs a TrendFilter\. This model has: coefficients"):
        drawn(lasso[0], "trend")
    with pytest.raises(ValueError, match="Did you mean 'residuals'"):
        drawn(lasso[0], "residual")


def test_summaries_stay_short_and_put_large_effects_first():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5000))
    X[:, 4321] *= 1000
    model = hoerl.Regressor(lam=1).fit(X, X[:, 4321])
    lines = str(model.summary()).splitlines()
    assert len(lines) < 45
    assert max(map(len, lines)) <= 100
    assert lines[-26].startswith("x4321 ")
    assert len(model.summary(everything=True).tables[0].rows) == 5001


def test_summaries_name_terms_knots_and_sizes():
    assert re.search(r"periodic\(a.*\n.*factor\(site\)", str(kept("additive")[0].summary()))
    assert re.search(r"Change in slope\n2024-", str(kept("trend")[0].summary()))
    assert re.search(r"Size +\d, chosen by cross-validation", str(kept("subset")[0].summary()))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = mapped(edited(homes(), 1, "area", MARKUP), "city", "_{}</td><img src=x>東".format)
    data = written(folder / "<my> homes.csv", rows)
    page, model = folder / "r.html", folder / "m.hoerl"
    output("fit", data, "--target", "price", "--penalty", "lasso", "--report", page, "-o", model)
    return page


def test_the_command_in_a_report_reproduces_it(report):
    page = report.read_text(encoding="utf-8")
    program, *words = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", page)[1]))
    report.unlink()
    output(*words)
    assert (program, report.read_text(encoding="utf-8")) == ("hoerl", page)
    assert not re.search(r"""<[^>]*(src|href)=(?!"data:)""", page)


def test_markup_stays_text_in_a_notebook(report):
    shown = hoerl.load(report.with_name("m.hoerl")).summary()._repr_html_()
    assert html.escape(MARKUP) in shown
    assert not re.search("<script|<img", shown)


def test_a_report_without_matplotlib_is_refused_before_fitting(tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("hoerl.report.plots")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    words = "fit", "absent.csv", "--target", "y", "--report", tmp_path / "r.html"
    assert "pip install matplotlib" in refusal(*words)


PROBE = """<!doctype html><iframe src="r.html" width="500" onload="
const page = this.contentDocument, root = page.documentElement;
document.body.textContent = encodeURIComponent([
    page.title, page.scripts.length, root.scrollWidth <= root.clientWidth,
    [...page.images].map(image => image.naturalWidth > 0 ? image.alt : 'broken'),
    page.body.textContent].join('|'))"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_report_opens_in_chromium(report, tmp_path):
    report.with_name("probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    done = subprocess.run(
        [*words, report.with_name("probe.html").as_uri()],
        capture_output=True,
        text=True,
        check=True,
    )
    seen = unquote(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.S)[1]))
    title, scripts, fits_a_phone, images, text = seen.split("|", 4)
    assert (title, scripts, fits_a_phone) == ("Regressor: loss squared, penalty lasso", "0", "true")
    assert images == "Coefficients,Coefficient path,Tuning curve,Residuals,Calibration"
    assert MARKUP in text
    assert "city=_Oslo</td><img src=x>東" in text
