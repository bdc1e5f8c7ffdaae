"""One module an area, each with a list named `JOBS`.

Peers import these modules in their own environments, so only NumPy and SciPy may be imported at
the top of one.
"""

import importlib
import pkgutil

from benchmarks.job import Job


def by_area() -> dict[str, list[Job]]:
    """Every declared job, under the name of its module."""
    areas = [module.name for module in pkgutil.iter_modules(__path__)]
    return {area: importlib.import_module(f"{__name__}.{area}").JOBS for area in areas}
