"""What a new process costs."""

import os
import subprocess
import sys
import tempfile

from benchmarks.clock import timed
from benchmarks.job import Job, hoerl_call, python_peer
from benchmarks.targets import adds_at_most, at_most

FIRST_FIT = """
import hoerl, numpy
X = numpy.random.default_rng(0).standard_normal((300, 21))
hoerl.Regressor(penalty="lasso").fit(X[:, 1:], X[:, 0] + X[:, 1])
"""

# What the installed `hoerl` script does, without depending on where it was put.
HELP = "import sys; from hoerl.cli import main; sys.argv[1:] = ['--help']; main()"


def new_python(script):
    with timed():
        subprocess.run([sys.executable, "-c", script], check=True)


def without_cache(script, warm_up):
    """Run with nothing compiled. The warm-up, whose work would be thrown away, runs nothing."""
    with tempfile.TemporaryDirectory() as empty, timed():
        command = [sys.executable, "-c", "" if warm_up else script]
        subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": empty})


JOBS = [
    Job(
        name="startup-first-fit",
        title="A new process to its first tuned lasso, 300 x 20",
        hoerl=hoerl_call(new_python, script=FIRST_FIT),
        peers=[
            python_peer(
                "import scikit-learn", new_python, environment="hoerl", script="import sklearn"
            )
        ],
        targets=[adds_at_most(1.5)],
    ),
    Job(
        name="startup-compile",
        title="The same after installing, with nothing compiled",
        data=lambda scale: {"warm_up": scale.tiny},
        hoerl=hoerl_call(without_cache, script=FIRST_FIT),
        targets=[at_most("seconds", 15)],
    ),
    Job(
        name="startup-help",
        title="`hoerl --help`",
        hoerl=hoerl_call(new_python, script=HELP),
        targets=[at_most("seconds", 0.5)],
    ),
]
