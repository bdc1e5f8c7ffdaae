"""Messages that name the cause and the remedy."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


def unknown(kind: str, name: object, valid: Iterable[object]) -> ValueError:
    """Return the error for a name that does not exist, with the nearest one that does."""
    choices = {str(choice).lower(): str(choice) for choice in valid}
    near = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {choices[near[0]]!r}?" if near else ""
    shown = ", ".join(list(choices.values())[:20]) + (", ..." if len(choices) > 20 else "")
    return ValueError(f"Unknown {kind} {name!r}.{hint} Choose from: {shown}.")


def check_choice(kind: str, name: object, valid: Collection[str]) -> None:
    """Refuse anything but one of the ``valid`` names."""
    if not isinstance(name, str) or name not in valid:
        raise unknown(kind, name, valid)
