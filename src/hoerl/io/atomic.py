"""Output files that are whole or absent, and never replace an input."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: Path, inputs: Iterable[str | Path | int] = ()) -> None:
    """Refuse a destination that is one of ``inputs`` (paths or descriptors) or cannot be made."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the name of a file.")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    for other in inputs:
        if (
            path.is_file()
            and os.path.exists(other)
            and os.path.samestat(path.stat(), os.stat(other))
        ):
            raise ValueError(f"{path} is an input of this command. Write to another file.")


@contextmanager
def replacing(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write, which takes the place of ``destination`` if all goes well."""
    path = Path(destination)
    check_writable(path)
    if path.exists() and not path.is_file():  # a pipe or device is written, not replaced
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".hoerl-{uuid.uuid4().hex}.part")
    try:
        try:
            draft.touch()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(destination)) from None
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        with draft.open("ab") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
