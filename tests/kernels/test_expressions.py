import copy
import pickle

import numpy as np
import pytest

from hoerl.core.grammar import resolve
from hoerl.kernels import Gaussian, Kernel, Linear, Matern


@pytest.mark.parametrize(
    "text",
    [
        "gaussian",
        "gaussian('a', 2, bandwidth=0.5)",
        "2.5*linear('odd name')*matern(nu=2.5) + polynomial(degree=3)",
    ],
)
def test_text_round_trip(text):
    kernel = resolve(text, Kernel)
    assert str(kernel) == str(copy.deepcopy(kernel)) == text
    assert str(pickle.loads(pickle.dumps(kernel))) == text


def test_brackets_are_multiplied_out():
    kernel = (2 * Linear("a") + Gaussian(["b", "c"])) * Matern(0) * np.float64(3)
    assert str(kernel) == "6.0*linear('a')*matern(0) + 3.0*gaussian('b', 'c')*matern(0)"
    assert [term.scale for term in kernel.expand()] == [6, 3]


def test_columns_are_found_by_name_or_position():
    assert Gaussian("c", 0, -2).positions(["a", "b", "c"]) == [2, 0, 1]
    assert Gaussian().positions(["a", "b"]) == [0, 1]
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        Gaussian("aeg").positions(["age", "dose"])
    with pytest.raises(ValueError, match="X has 2 columns"):
        Gaussian(2).positions(["age", "dose"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gausian", "Did you mean 'gaussian'"),
        ("gaussian(bandwith=1)", "Did you mean 'bandwidth'"),
        ("gaussian(1.5)", "by keyword"),
        ("gaussian(bandwidth=0)", "positive"),
        ("gaussian(a, a)", "twice"),
        ("0*gaussian", "positive"),
        ("gaussian + 1", "Cannot read"),
        ("polynomial(degree=1.5)", "whole number"),
        ("*".join(["(linear + gaussian)"] * 30), "terms"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        resolve(text, Kernel)
