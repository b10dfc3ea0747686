import io
import zipfile

import pytest

from runner.files import load


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npy", "a.npz", "a.mat", "a.zip"])
def test_wrong_extension_raises_error_with_file_name(load_content, name):
    with pytest.raises(ValueError, match=name):
        load_content("x,y\n1,2\n3,4\n", name)


@pytest.mark.parametrize("name", ["a.npz", "a.xlsx", "a.ods"])
def test_archive_size_is_checked_before_decompression(load_content, name):
    compressed = io.BytesIO()
    with zipfile.ZipFile(compressed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("part", bytes(257 << 20))
    with pytest.raises(ValueError, match="unpacks to over 256 MiB"):
        load_content(compressed.getvalue(), name)


def test_missing_file_or_empty_directory_raises_os_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        load(0, tmp_path / "absent.csv")
    with pytest.raises(OSError, match=tmp_path.name):
        load(0, tmp_path)


PENGUINS = {"label": "species", "positive": "Gentoo", "features": [2, 3, 4, 5], "dropna": True}


@pytest.mark.parametrize(
    ("name", "options", "shape", "positives"),
    [
        ("sonar.csv", {"positive": "M"}, (208, 60), 111),
        ("agaricus.txt.train", {}, (6513, 126), 3140),
        ("heart_scale", {}, (270, 13), 120),
        ("penguins.csv", PENGUINS, (342, 4), 123),
        ("seeds_dataset.txt", {"positive": 2}, (210, 7), 70),
        ("winequality-red.csv", {"positive": [6, 7, 8]}, (1599, 11), 855),
        ("data_banknote_authentication.txt", {}, (1372, 4), 610),
    ],
)
def test_public_files(data_dir, name, options, shape, positives):
    rows, y = load(0, data_dir / name, **options)
    assert (rows.shape, (y == 1).sum()) == (shape, positives)
