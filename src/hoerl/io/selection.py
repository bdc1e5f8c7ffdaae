"""The columns that a user asks for, found in a file."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from hoerl.io.source import Source


@dataclass
class Selection:
    """The columns that a user asks for. Each entry is a name, a list of them, or a pattern.

    Attributes
    ----------
    roles : dict
        The columns that are not features, such as ``{"target": ["y"], "weights": ["w"]}``.
    features, drop, categorical : list of str
        No ``features`` means every other column that is not an identifier.
    needed : list of str
        Names that the model mentions. They are features, under this spelling.
    missing : {"error", "drop", "impute"}
    """

    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    needed: Sequence[str] = ()
    missing: str = "error"


def positions(source: Source, entries: Iterable[str]) -> list[int]:
    """Return the columns that entries name: whole, between commas, or by ``*`` and ``?``."""
    found: list[int] = []
    for entry in entries:
        for name in [entry] if source.find(entry) is not None else entry.split(","):
            pattern = name.strip().casefold().replace("[", "[[]")
            matches = []
            if source.find(name) is None:
                known = enumerate(source.names)
                matches = [c for c, other in known if fnmatchcase(other.casefold(), pattern)]
            found += matches or [source.position(name)]
    return list(dict.fromkeys(found))


def candidate_features(
    source: Source, selection: Selection, assigned: Collection[int]
) -> tuple[list[int], set[int]]:
    """Return the columns that may be features, and those of them that the user named."""
    chosen = positions(source, selection.features)
    needed = [source.position(name) for name in selection.needed]
    spelled_out = (name for entry in selection.features for name in [entry, *entry.split(",")])
    insisted = {c for name in spelled_out if (c := source.find(name)) is not None}.union(needed)
    for position in insisted.intersection(assigned):
        raise ValueError(f"{source.names[position]!r} cannot be a feature: it has another part.")
    excluded = {*assigned, *positions(source, selection.drop)}
    candidates = [c for c in chosen or range(len(source.names)) if c not in excluded]
    for position in set(needed).difference(candidates):
        raise ValueError(f"The model needs {source.names[position]!r}; keep it among the features.")
    if not candidates:
        raise ValueError(f"No column of {source.label} is left as a feature.")
    return candidates, insisted
