import struct
from compression import zlib

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from runner.files import load
from sample_table import FRAME, NAMES, X, Y, has_expected_data


def is_memory_mapped(array):
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return isinstance(array, np.memmap)


def test_npy_is_memory_mapped_for_each_label_source(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", NAMES)
    np.save(tmp_path / "last.npy", np.c_[X, Y])
    np.save(tmp_path / "first.npy", np.c_[Y, X])
    (tmp_path / "y.txt").write_text("\n".join(NAMES))
    FRAME.kind.to_csv(tmp_path / "y.csv")
    for name, label in [
        ("x", "y.npy"),
        ("x", str(tmp_path / "y.txt")),
        ("x", "y.csv"),
        ("last", None),
        ("first", 0),
    ]:
        loaded = load(0, tmp_path / f"{name}.npy", label=label)
        assert has_expected_data(loaded)
        assert is_memory_mapped(loaded[0])


def test_invalid_npy_labels_are_rejected(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.array([[1, 0.5], [np.nan, 1], [2, 1.5]]))
    np.save(tmp_path / "y.npy", [0, 1, 1])
    np.save(tmp_path / "short.npy", [0, 1])
    np.save(tmp_path / "pickled.npy", np.array([0, "a", None], object))
    for label, message in [
        (None, "dataset.label=labels.npy"),
        ("short.npy", "3 rows .* 2 labels"),
        ("pickled.npy", "pickled.npy"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(0, path, label=label)
    assert load(0, path, label="y.npy", dropna=True)[0].tolist() == [[1, 0.5], [2, 1.5]]


def test_npz_array_selection(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, X, NAMES)
    assert has_expected_data(load(0, path))
    np.savez_compressed(path, train=X, test=-X, labels=Y, ids=range(4))
    with pytest.raises(ValueError, match=r"dataset.features.*'train' \(4, 2\)"):
        load(0, path)
    assert has_expected_data(load(0, path, features="test"), -X)
    sparse.save_npz(path, sparse.csc_matrix(np.c_[X, Y]))
    rows, y = load(0, path)
    assert has_expected_data((rows.toarray(), y))


@pytest.mark.parametrize("labels", [Y, np.c_[Y], NAMES, NAMES.astype(object)])
@pytest.mark.parametrize("variant", [np.array, sparse.csc_matrix])
def test_matlab_dense_and_sparse(tmp_path, variant, labels):
    savemat(tmp_path / "a.mat", {"fea": variant(X), "gnd": labels, "note": "made up", "k": 2})
    loaded = load(0, tmp_path / "a.mat")
    assert has_expected_data((sparse.csr_array(loaded.X).toarray(), loaded.y))
    assert loaded.lines is None


def test_infinite_label_is_missing(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.r_[X, X[:1]], y=[*Y, np.inf])
    assert has_expected_data(load(0, tmp_path / "a.npz"))


def test_matlab_decompressed_size_is_limited(tmp_path):
    variable = zlib.compress(bytes(1 << 24))
    element = struct.pack("<II", 15, len(variable)) + variable  # 15 is miCOMPRESSED
    (tmp_path / "a.mat").write_bytes(b"MATLAB 5.0".ljust(124) + b"\0\1IM" + element * 17)
    with pytest.raises(ValueError, match="unpacks to over 256 MiB"):
        load(0, tmp_path / "a.mat")


def test_compressed_matlab_file_below_the_limit(tmp_path):
    savemat(tmp_path / "a.mat", {"X": X, "y": Y}, do_compression=True)
    assert has_expected_data(load(0, tmp_path / "a.mat"))


def test_row_offsets_of_sparse_matrix_count_towards_limit(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array(([1.0], ([0], [0])), (1 << 26, 2)))
    with pytest.raises(ValueError, match="unpacks to over 256 MiB"):
        load(0, tmp_path / "a.npz")
