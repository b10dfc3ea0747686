"""NumPy's .npy and .npz files, and Matlab's .mat files."""

import math
import struct
from collections.abc import Collection, Mapping
from compression import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import io, sparse

from .limits import check_unpacked_size
from .messages import quote_value
from .options import Options
from .table import Matrix, Table, is_sparse

_MAT_HEADER_BYTES = 128
_MAT_COMPRESSED_TYPE = 15
_CHUNK_BYTES = 1 << 14  # zlib expands this to at most 17 MB


def open_npy(path: Path) -> Matrix:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise ValueError(f"{quote_value(path.name)} is not a valid .npy array ({error})") from None


def read_npy(options: Options) -> Table:
    return _wrap_matrix(open_npy(options.path), options)


def read_npz(options: Options) -> Table:
    with options.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if {"format", "shape", "data"} <= {*archive}:
            return _wrap_matrix(sparse.load_npz(options.path), options)
        return _wrap_arrays(dict(archive), options)


def read_mat(options: Options) -> Table:
    _check_mat_size(options.path)
    try:
        arrays = io.loadmat(str(options.path), appendmat=False, squeeze_me=True, spmatrix=False)
    except io.matlab.MatReadError, NotImplementedError, ValueError, TypeError, IndexError:
        raise ValueError("it is not a Matlab file of version 4 to 7. Save it with -v7") from None
    return _wrap_arrays({name: a for name, a in arrays.items() if getattr(a, "ndim", 0)}, options)


def _check_mat_size(path: Path) -> None:
    """Decompress each variable without storing it, as the format does not record its size."""
    file_bytes, unpacked_bytes = path.stat().st_size, 0
    with path.open("rb") as file:
        byte_order = {b"IM": "<", b"MI": ">"}.get(file.read(_MAT_HEADER_BYTES)[-2:])
        while byte_order and len(tag := file.read(8)) == 8:
            element_type, length = struct.unpack(f"{byte_order}II", tag)
            end, decompressor = file.tell() + length, zlib.decompressobj()
            while element_type == _MAT_COMPRESSED_TYPE and (
                chunk := file.read(min(_CHUNK_BYTES, end - file.tell()))
            ):
                unpacked_bytes += len(decompressor.decompress(chunk))
                check_unpacked_size(unpacked_bytes, file_bytes)
            file.seek(end)


def select_array(
    arrays: Mapping[str, Matrix], key: str, name: object, usual: Collection[str], options: Options
) -> Matrix:
    """Return the array `name`, or by default the only array, or the only one with a usual name."""
    candidates = [candidate for candidate in arrays if candidate.lower() in usual] or [*arrays]
    if (name := candidates[0] if name is None and len(candidates) == 1 else name) not in arrays:
        shapes = ", ".join(f"{quote_value(n)} {array.shape}" for n, array in arrays.items())
        shapes = shapes or "none"
        raise ValueError(f"dataset.{key} must name an array. The candidates are: {shapes}")
    options.report_decision(f"Using the array {quote_value(name)} for dataset.{key}.")
    return arrays[str(name)]


def _wrap_arrays(arrays: dict[str, Matrix], options: Options) -> Table:
    name = options.features if isinstance(options.features, str) else None
    vectors = {n: array for n, array in arrays.items() if math.prod(array.shape[1:]) == 1}
    matrices = {
        n: array
        for n, array in arrays.items()
        if n == name or n.lower() == "x" or (array.ndim == 2 and n not in vectors)
    }
    X = select_array(matrices, "features", name, {"x"}, options)
    table = _wrap_matrix(X, replace(options, features=None) if name else options)
    # Beside several matrices, the last column of X is not assumed to be the label.
    others = {n: array for n, array in (vectors or arrays).items() if array is not X}
    return replace(table, vectors=others)


def _wrap_matrix(X: Matrix, options: Options) -> Table:
    if is_sparse(X):
        # CSR has an 8-byte offset for each row, whether or not the file stores one.
        check_unpacked_size(8 * X.shape[0], options.path.stat().st_size)
        X = X.tocsr()
    elif X.ndim == 1:
        X = X[:, None]
    if X.ndim != 2 or X.dtype.kind not in "biuf" or 0 in X.shape:
        raise ValueError(f"it holds {X.dtype} of shape {X.shape}, not rows of real numbers")
    return Table(options, range(X.shape[1]), matrix=X)
