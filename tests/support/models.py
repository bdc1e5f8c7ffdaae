"""One model of each kind, with data that suits it and one way to read its predictions."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from hoerl import BestSubset, Classifier, DantzigSelector, DensityEstimator, Regressor, TrendFilter


@dataclass(frozen=True)
class Model:
    """An estimator, the options that stop it from tuning, and how many columns it is given."""

    estimator: Any
    fixed: dict = field(default_factory=lambda: {"lam": 0.02})
    width: int = 3

    def option(self, name, default=None):
        return self.estimator.get_params(deep=False).get(name, default)

    @property
    def loss(self):
        if isinstance(self.estimator, DensityEstimator):
            return "density"
        return self.option("loss", "squared").partition("(")[0]

    @property
    def classifies(self):
        return is_classifier(self.estimator)

    @property
    def linear(self):
        return self.width == 3 and self.option("kernel") is None

    @property
    def tuning(self):
        """The same model with everything left to tune."""
        return replace(self, fixed={})

    @property
    def counting(self):
        """The same model without Efron's correction, which tells copies of a row from weights."""
        ties = {"loss": "cox(ties=breslow)"} if self.loss == "cox" else {}
        return replace(self, fixed=self.fixed | ties)

    def response(self, f, rng):
        n = len(f)
        if self.classifies:
            return (f + rng.logistic(size=n) > 0).astype(int)
        if self.loss in ("poisson", "tweedie"):
            return rng.poisson(np.exp(1 + f / 2)).astype(float)
        if self.loss == "gamma":
            return rng.gamma(3, np.exp(f / 2) / 3)
        if self.loss == "cox":
            return np.column_stack([rng.exponential(np.exp(-f)), rng.random(n) < 0.8])
        return f + rng.standard_normal(n) / 2

    def data(self, n=47, width=None, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n, width or self.width))
        return X, self.response(X[:, 0] + np.sin(2 * X[:, -1]), rng)

    def fit(self, X, y, weights=None, **options):
        estimator = clone(self.estimator).set_params(**self.fixed | options)
        return estimator.fit(X, y, sample_weight=weights)


def values(fit, X):
    """Return the numbers that a fitted model gives to some rows."""
    methods = ("decision_function", "score_samples", "predict")
    return next(getattr(fit, name) for name in methods if hasattr(fit, name))(X)


GAUSSIAN, QUANTILE, SMOOTHLY = "gaussian(bandwidth=1.5)", "quantile(tau=0.7)", {"lam": 1e-3}

MODELS = {
    "ridge": Model(Regressor()),
    "lasso": Model(Regressor(penalty="lasso")),
    "group-lasso": Model(Regressor(penalty="group_lasso")),
    "mcp": Model(Regressor(penalty="mcp")),
    "adaptive-lasso": Model(Regressor(penalty="adaptive_lasso")),
    "sqrt-lasso": Model(Regressor("sqrt", "lasso")),
    "huber": Model(Regressor("huber")),
    "poisson-net": Model(Regressor("poisson", "elastic_net")),
    "cox-lasso": Model(Regressor("cox", "lasso")),
    "quantile-lasso": Model(Regressor(QUANTILE, "lasso")),
    "logistic": Model(Classifier()),
    "logistic-lasso": Model(Classifier(penalty="lasso")),
    "hinge": Model(Classifier("hinge")),
    "kernel-ridge": Model(Regressor(kernel=GAUSSIAN)),
    "kernel-cox": Model(Regressor("cox", kernel=GAUSSIAN)),
    "kernel-quantile": Model(Regressor(QUANTILE, kernel=GAUSSIAN)),
    "kernel-logistic": Model(Classifier(kernel=GAUSSIAN)),
    "kernel-hinge": Model(Classifier("hinge", kernel=GAUSSIAN)),
    "spline": Model(Regressor(kernel="spline"), SMOOTHLY, width=1),
    "spline-quantile": Model(Regressor(QUANTILE, kernel="spline"), SMOOTHLY, width=1),
    "spline-cox": Model(Regressor("cox", kernel="spline"), SMOOTHLY, width=1),
    "additive": Model(Regressor(kernel="additive"), SMOOTHLY),
    "additive-poisson": Model(Regressor("poisson", kernel="additive"), SMOOTHLY),
    "additive-logistic": Model(Classifier(kernel="additive"), SMOOTHLY),
    "additive-lasso": Model(Regressor(penalty="lasso", kernel="additive")),
    "subset": Model(BestSubset(), {"size": 1}),
    "dantzig": Model(DantzigSelector()),
    "trend": Model(TrendFilter(), width=1),
    "density": Model(DensityEstimator(), SMOOTHLY, width=1),
}
