"""Which procedure fits a model, by its kernel."""

import warnings
from typing import Any

from hoerl.core.grammar import resolve
from hoerl.design.columns import Table
from hoerl.design.sample import Sample
from hoerl.spaces.fit import Fit
from hoerl.spaces.linear import fit_linear
from hoerl.tuning.settings import Settings


def resolve_kernel(given: Any) -> Any:
    """Return a kernel object, importing the kernels only if there is one."""
    if given is None:
        return None
    from hoerl.kernels import Kernel

    return resolve(given, Kernel)


def training_table(X: Any, kernel: Any, may_lack: bool = False) -> Table:
    """Read training rows as the kernel takes them: as numbers, or as any objects."""
    if kernel is None or not kernel.takes_objects:
        return Table.of(X, may_lack)
    from hoerl.design.objects import Objects

    return Objects(1).encode(X)


def fit_model(sample: Sample, settings: Settings) -> Fit:
    """Fit and tune in the space that the settings name."""
    if settings.kernel is None:
        return fit_linear(sample, settings)
    if settings.penalty.kind != "ridge":
        from hoerl.spaces.terms import fit_terms

        return fit_terms(sample, settings)
    from hoerl.kernels.structured import is_structured

    if is_structured(settings.kernel):
        from hoerl.spaces.splines.procedure import fit_splines

        return fit_splines(sample, settings)
    from hoerl.spaces.kernel.procedure import fit_kernel

    return fit_kernel(sample, settings)


def warn_if_uncertified(gap: float, worst_gap: float, tol: float) -> None:
    """Warn, once for a whole call, about fits that missed ``tol``."""
    if worst_gap <= tol and gap <= tol:
        return
    from sklearn.exceptions import ConvergenceWarning

    if gap <= tol:
        outcome = f"Some fits on the path stopped at a gap of {worst_gap:.1e} and were passed over"
    else:
        outcome = f"The fit stopped at a gap of {gap:.1e}"
    message = f"{outcome}; tol is {tol:.1e}. A larger lam, or standardize=True, makes it easier."
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
