"""Model files: one zip of ``model.json`` and arrays. Loading one runs no code from it."""

import contextlib
import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

import hoerl
from hoerl.core.arrays import Array
from hoerl.io.atomic import replacing
from hoerl.io.state import ARRAY_KINDS, Encoder, UnsavableError, decode

FORMAT = 1
MAX_BYTES = 2**32
MAX_JSON_BYTES = 2**27
MANIFEST = "model.json"

# They steer tuning alone, so a splitter or a scoring function is stored as its description.
_DESCRIBED = ("cv", "scoring", "random_state")
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError),
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file, which ``load`` and ``hoerl predict`` read.

    The file appears whole or not at all. A kernel model's file holds training rows.

    Parameters
    ----------
    model : estimator
        Any of hoerl's, fitted, unless it holds a Python function as its loss or kernel.
    path : str or path
    """
    from sklearn.utils.validation import check_is_fitted

    kind = type(model).__name__
    if _estimator(kind) is not type(model):
        raise ValueError(f"hoerl.save takes one of hoerl's estimators, not a {kind}.")
    check_is_fitted(model)
    encoder = Encoder()
    try:
        manifest = json.dumps(_manifest(model, encoder), ensure_ascii=True).encode()
    except UnsavableError as error:
        raise ValueError(f"Cannot save this model: {error}. Use pickle for it.") from None
    arrays = sum(array.nbytes + 2**10 for array in encoder.arrays)
    _check_size("This model", len(manifest), len(manifest) + arrays)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_member(MANIFEST), manifest)
        for number, array in enumerate(encoder.arrays):
            with archive.open(_member(f"arrays/{number}.npy"), "w", force_zip64=True) as file:
                npy.write_array(file, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` or ``hoerl fit --output`` wrote.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        It predicts exactly what the saved one did.

    Raises
    ------
    ValueError
        If the file is damaged, unpacks to over 4 GiB, or has a newer format.
    """
    with open(path, "rb") as file:
        with _refusing(path):
            archive = zipfile.ZipFile(file)
            manifest_bytes = archive.getinfo(MANIFEST).file_size
        _check_size(str(path), manifest_bytes, sum(item.file_size for item in archive.infolist()))
        with _refusing(path):
            manifest = json.loads(_read(archive, MANIFEST))
            is_newer = manifest["format"] > FORMAT
        if is_newer:
            raise ValueError(
                f"{path} has format {manifest['format']}, and this version of hoerl reads up to "
                f"format {FORMAT}. Upgrade hoerl."
            )
        with _refusing(path):
            names = (f"arrays/{number}.npy" for number in range(manifest["arrays"]))
            return _rebuild(manifest, [_array(archive, name) for name in names])


def _estimator(name: str) -> type | None:
    from sklearn.base import BaseEstimator

    kind = None if name.startswith("_") else getattr(hoerl, name, None)
    return kind if isinstance(kind, type) and issubclass(kind, BaseEstimator) else None


def _manifest(model: Any, encoder: Encoder) -> dict[str, Any]:
    options = model.get_params(deep=False)
    fitted = {name: value for name, value in vars(model).items() if name not in options}
    for name in options.keys() & _DESCRIBED:
        try:
            Encoder().encode(options[name])
        except UnsavableError:
            options[name] = getattr(options[name], "__name__", type(options[name]).__name__)
    return {
        "format": FORMAT,
        "estimator": type(model).__name__,
        "options": encoder.encode_each(options),
        "fitted": encoder.encode_each(fitted),
        "arrays": len(encoder.arrays),
    }


def _rebuild(manifest: dict[str, Any], arrays: list[Array]) -> Any:
    kind = _estimator(manifest["estimator"])
    if kind is None:
        raise ValueError(f"{manifest['estimator']!r:.80} is not an estimator of hoerl")
    model = kind(**{name: decode(value, arrays) for name, value in manifest["options"].items()})
    if not {"fit_", "columns_"} <= manifest["fitted"].keys():
        raise ValueError("it holds no fit")
    for name, value in manifest["fitted"].items():
        if hasattr(kind, name):
            raise ValueError(f"{name!r} is not fitted state")
        vars(model)[name] = decode(value, arrays)
    return model


def _member(name: str) -> zipfile.ZipInfo:
    """Return an entry without the time of writing, so that equal models give equal files."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED
    member.external_attr = 0o644 << 16
    return member


def _check_size(subject: str, manifest_bytes: int, total_bytes: int) -> None:
    if manifest_bytes > MAX_JSON_BYTES or total_bytes > MAX_BYTES:
        raise ValueError(
            f"{subject} is too large for a model file: {total_bytes / 2**20:,.0f} MiB unpacked, "
            f"{manifest_bytes / 2**20:,.0f} of them JSON. The limits are {MAX_BYTES // 2**20:,} "
            f"and {MAX_JSON_BYTES // 2**20:,} MiB."
        )


@contextlib.contextmanager
def _refusing(path: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = error.args[0] if error.args else type(error).__name__
        raise ValueError(f"{path} is damaged, or is not a hoerl model: {reason}.") from None


def _open(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # Other methods unpack without a bound, whatever size the entry states.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed by another method than deflate")
    return archive.open(name)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with _open(archive, name) as file:
        return file.read(archive.getinfo(name).file_size + 1)


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    """Read an array, once its header is known to ask for no more memory than the entry fills."""
    with _open(archive, name) as file:
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        size = file.tell() + math.prod(shape) * dtype.itemsize
        if dtype.kind not in ARRAY_KINDS or size != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not a plain array of the size that it states")
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
        return np.asarray(array, dtype=dtype.newbyteorder("="))
