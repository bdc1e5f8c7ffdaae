import inspect
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoerl.core.grammar import resolve
from hoerl.kernels import Kernel
from hoerl.losses import Loss
from hoerl.penalties import ElasticNet, Lasso, Penalty


@pytest.mark.parametrize(
    "penalty",
    [
        Lasso(),
        ElasticNet(0.25, weights=np.array([0, 1.5]), lower=[-np.inf, 0]),
        Lasso(weights={"blood pressure": 0}),
    ],
)
def test_text_round_trips(penalty):
    np.testing.assert_equal(vars(resolve(str(penalty), Penalty)), vars(penalty))


def test_case_and_underscores_do_not_matter():
    assert resolve(" ElasticNet(0.3) ", Penalty).l1_ratio == 0.3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("laso", "Did you mean 'lasso'"),
        ("elastic_net(l1ratio=1)", "Did you mean 'l1_ratio'"),
        ("elastic_net(l1_ratio=2)", "between 0 and 1"),
        ("lasso(weights=-1)", "at least 0"),
        ("lasso(", "Cannot read"),
        ("lasso + ridge", "Cannot read"),
        ("lasso.__class__", "not part of the grammar"),
        ("print(1)", "Unknown penalty 'print'"),
        ("3", "Unknown penalty"),
        ("lasso" * 30_000, "characters long"),
        (None, "text or a Penalty"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(ValueError, match=message):
        resolve(text, Penalty)


@cache  # Hypothesis checks a strategy anew each time that it is built
def expressions(base):
    members = base.members()
    options = sorted(
        {name for kind in members.values() for name in inspect.signature(kind).parameters}
    )
    atoms = st.sampled_from(["0", "-1", "0.5", "3", "1e999", "x", "'a b'", "none", "true", "[]"])

    def grown(inner):
        keyword = st.builds("{}={}".format, st.sampled_from(options), inner)
        arguments = st.lists(inner | keyword, max_size=2).map(", ".join)
        return st.one_of(
            st.builds("{}({})".format, st.sampled_from(sorted(members)), arguments),
            st.builds("{} {} {}".format, inner, st.sampled_from("+*-"), inner),
            st.builds("[{}, {}]".format, inner, inner),
        )

    return (leaves := atoms | st.sampled_from(sorted(members))) | grown(leaves | grown(leaves))


@pytest.mark.parametrize("base", [Loss, Penalty, Kernel])
@settings(max_examples=200, deadline=None, derandomize=True)
@given(data=st.data())
def test_any_text_gives_a_component_or_a_value_error(base, data):
    text = data.draw(expressions(base) | st.text(max_size=10))
    try:
        component = resolve(text, base)
    except ValueError:
        return
    assert isinstance(component, base)
