"""Regularized estimation: any loss, space and penalty, tuned and certified."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hoerl.estimators.classifier import Classifier as Classifier
    from hoerl.estimators.density import DensityEstimator as DensityEstimator
    from hoerl.estimators.paths import path as path
    from hoerl.estimators.regressor import Regressor as Regressor
    from hoerl.estimators.selectors import BestSubset as BestSubset
    from hoerl.estimators.selectors import DantzigSelector as DantzigSelector
    from hoerl.estimators.trend import TrendFilter as TrendFilter
    from hoerl.io.model_file import load as load
    from hoerl.io.model_file import save as save
    from hoerl.tuning.path import Path as Path

__version__ = "0.1.0"

# Names are imported on first use, so that the command line starts at once.
_HOMES = {
    "BestSubset": "estimators.selectors",
    "Classifier": "estimators.classifier",
    "DensityEstimator": "estimators.density",
    "DantzigSelector": "estimators.selectors",
    "TrendFilter": "estimators.trend",
    "Path": "tuning.path",
    "Regressor": "estimators.regressor",
    "load": "io.model_file",
    "path": "estimators.paths",
    "save": "io.model_file",
}
_MODULES = ("kernels", "losses", "penalties")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"hoerl.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"hoerl.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hoerl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
