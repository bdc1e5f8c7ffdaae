"""Make Hypothesis draw the same examples in every run."""

from hypothesis.internal.conjecture import providers

# It mixes in constants from whichever modules are loaded, and that depends on which tests ran
# before. It has no setting for this, so its version is pinned.
providers._get_local_constants = lambda: providers._local_constants
