"""The peers' environments: what is in them, installing them, and starting a worker in one."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("HOERL_PEERS", HERE / ".peers")).resolve()

PACKAGES = {
    "python": [
        *("abess", "celer", "cvxpy", "himalaya", "mgcv-rust", "pycasso", "pygam"),
        *("scikit-learn", "skglm", "dask-ml", "pandas", "pyarrow"),
    ],
    "adelie": ["adelie", "numpy<2"],
    "r": [
        *("r-glmnet", "r-gss", "r-kernlab", "r-lars", "r-leaps", "r-mgcv", "r-qgam", "r-quantreg"),
        *("r-domc", "r-jsonlite"),
    ],
}


def install(environment: str) -> None:
    """Create an environment, unless it already holds the listed packages."""
    prefix, packages = FOLDER / environment, PACKAGES[environment]
    stamp = prefix / "requested.json"
    if stamp.exists() and json.loads(stamp.read_text()) == packages:
        return
    print(f"Installing {', '.join(packages)} in {prefix}", flush=True)
    if environment == "r":
        if not shutil.which("micromamba"):
            sys.exit("The R peers are installed with micromamba, which is not on PATH.")
        verb = "install" if (prefix / "conda-meta").exists() else "create"
        commands = [["micromamba", verb, "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages]]
    else:
        uv = [sys.executable, "-m", "uv", "-q"]
        commands = [
            [*uv, "venv", "--allow-existing", "--python", sys.executable, prefix],
            [*uv, "pip", "install", "--python", prefix / "bin/python", *packages],
        ]
    for command in commands:
        subprocess.run(command, check=True)
    stamp.write_text(json.dumps(packages))


def worker_command(environment: str) -> list[str | Path]:
    if environment == "r":
        return [FOLDER / "r/bin/Rscript", "--vanilla", HERE / "worker.R"]
    python = sys.executable if environment == "hoerl" else FOLDER / environment / "bin/python"
    return [python, "-m", "benchmarks.worker"]


def versions(environment: str) -> dict[str, str]:
    """The installed version of each listed package."""
    if environment == "hoerl":
        return {name: importlib.metadata.version(name) for name in ("numba", "numpy", "scipy")}
    prefix = FOLDER / environment
    if environment == "r":
        found = [path.stem.rsplit("-", 2)[:2] for path in prefix.glob("conda-meta/*.json")]
    else:
        sites = [str(path) for path in prefix.glob("lib/python*/site-packages")]
        installed = importlib.metadata.distributions(path=sites)
        found = [[d.name.lower().replace("_", "-"), d.version] for d in installed]
    return {name: version for name, version in sorted(found) if name in PACKAGES[environment]}
