import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd

import pytest

CONTENT = "größe,y\n0.5,a\n1.5,b\n"


@pytest.mark.parametrize("label", ["≤50K", "µ", "é", "→", "да", "猫", "€"])
@pytest.mark.parametrize(
    ("actual_encoding", "encoding_key"),
    [("utf-8", None), ("utf-8", "utf-8-sig"), ("utf-8-sig", "utf-8-sig"), ("utf-32", None)],
)
def test_unicode_is_decoded_as_unicode(load_content, label, actual_encoding, encoding_key):
    loaded = load_content(
        f"x,y\n0.1,{label}\n0.7,>1\n".encode(actual_encoding), encoding=encoding_key
    )
    assert (loaded.columns, loaded.classes) == (["x"], (">1", label))


def test_explicit_encoding(load_content):
    assert load_content("x,y\n1,犬\n2,猫\n".encode("shift_jis"), encoding="sjis").classes == (
        "犬",
        "猫",
    )


def test_zip_with_macos_metadata(load_content):
    compressed = io.BytesIO()
    with zipfile.ZipFile(compressed, "w") as archive:
        for name in ["set/", "set/.DS_Store", "__MACOSX/set/._a.csv"]:
            archive.writestr(name, "")
        archive.writestr("set/a.csv", "1,a\n2,b\n")
    assert load_content(compressed.getvalue(), "set.zip").X.tolist() == [[1], [2]]


def test_decompression_stops_at_size_limit(load_content):
    # The damage at the end would be reported if unpacking went on.
    compressed = gzip.compress(b"1,0\n" * 2**22) * 256 + b"damage"
    with pytest.raises(ValueError, match=r"unpacks to over \d+ MiB"):
        load_content(compressed, "big.csv.gz")


@pytest.mark.parametrize(
    ("actual_encoding", "encoding_key"),
    [("utf-8", "ascii"), ("utf-8", "shift_jis"), ("shift_jis", "utf-8"), ("shift_jis", None)],
)
def test_failed_encoding_has_no_fallback(load_content, actual_encoding, encoding_key):
    with pytest.raises(ValueError, match=r"not text in .*dataset\.encoding"):
        load_content("x,y\n1,あ\n2,、\n".encode(actual_encoding), encoding=encoding_key)


def test_byte_order_mark_has_no_fallback(load_content):
    with pytest.raises(ValueError, match="not text in utf-8"):
        load_content("x,y\n1,é\n2,".encode("utf-8-sig") + b"\xe9")


@pytest.mark.parametrize(
    "name", ["utf-8", "UTF8", "utf-16", "latin1", "cp819", "CP819", "Windows-1252", "macintosh"]
)
def test_encoding_aliases(load_content, name):
    assert load_content("x,y\n1,e\n2,é\n".encode(name), encoding=name).classes == ("e", "é")


@pytest.mark.parametrize("name", ["a b, (c)=[1]*.CSV", "данные", "${x}.txt", "s3:x.dat"])
def test_special_characters_in_file_name(load_content, name):
    assert load_content(CONTENT, name)[0].tolist() == [[0.5], [1.5]]


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)]
)
def test_compressed_text(load_content, suffix, module):
    compressed = module.compress(CONTENT.encode())
    assert load_content(compressed, f"data.csv.{suffix}")[0].tolist() == [[0.5], [1.5]]
    with pytest.raises(ValueError, match="damaged"):
        load_content(compressed[:-20], f"data.csv.{suffix}")
