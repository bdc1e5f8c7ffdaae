"""Imports point one way, as docs/architecture.md says."""

import ast
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/hoerl"
LAYERS = [
    *[{"core"}, {"losses", "penalties", "kernels"}, {"design"}, {"solvers"}, {"tuning"}],
    *[{"spaces"}, {"estimators"}, {"io"}, {"report"}, {"cli"}],
]
HEIGHT = {package: height for height, packages in enumerate(LAYERS) for package in packages}
# An estimator's summary, plot and report methods only hand it over to the report.
HANDOVERS = {("estimators/describing.py", "report")}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "hoerl" and len(name) > 1)


def test_every_package_has_a_layer():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(HEIGHT)


def test_no_module_imports_from_a_higher_layer():
    upward = {
        (path.relative_to(SOURCE).as_posix(), package)
        for own, height in HEIGHT.items()
        for path in (SOURCE / own).rglob("*.py")
        for package in imported_packages(path)
        if HEIGHT.get(package, 0) > height
    }
    assert upward == HANDOVERS
