"""Decompression and decoding of text files."""

import re
import zipfile
from collections.abc import Callable
from compression import bz2, gzip, lzma, zstd
from pathlib import Path
from typing import IO, Any

import numpy as np

from .limits import check_unpacked_size
from .messages import quote_values
from .options import Options

_CHUNK_BYTES = 1 << 20
# An alias of Latin-1, which decodes any bytes. As the last candidate it keeps UnicodeDammit from
# guessing an encoding or replacing characters.
_SENTINEL_ENCODING = "cp819"


def read_text(options: Options) -> str:
    """Return the text with LF line endings, the first `skip` lines blanked and no `footer`."""
    from bs4 import UnicodeDammit  # slow to import, and binary formats do not need it

    encodings = [str(options.encoding).lower()] if options.encoding else ["utf-8", "cp1252"]
    candidates = [*encodings, _SENTINEL_ENCODING]
    decoded = UnicodeDammit(_read_bytes(options.path), user_encodings=candidates)
    if not (text := decoded.unicode_markup) or text.isspace():
        raise ValueError("it is empty")
    encoding, bom_encoding = decoded.original_encoding, decoded.detector.sniffed_encoding
    failed = encoding == _SENTINEL_ENCODING and encoding not in encodings
    if failed or bom_encoding not in (None, encoding) or "\0" in text:
        raise ValueError(
            f"it is not text in {bom_encoding or ' or '.join(encodings)}. "
            "Set dataset.encoding, or give the file its format's extension"
        )
    if encoding != "utf-8":
        options.report_decision(f"Decoded as {encoding}; dataset.encoding names another.")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    text = re.sub("(?m)^.*\n", "\n", text, count=options.skip) if options.skip else text
    return text.rstrip().rsplit("\n", options.footer)[0] if options.footer else text


def _open_zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        # Exclude directories, and the hidden files that macOS adds.
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^./]", name)]
        if len(names) != 1:
            raise ValueError(f"it holds {quote_values(names)}, not one file")
        return archive.open(names[0])


_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _open_zip_member,
}


def _read_bytes(path: Path) -> Any:
    file_bytes = path.stat().st_size
    if not (open_file := _DECOMPRESSORS.get(path.suffix.lower())):
        # A pipe and an empty file have size 0, and cannot be memory-mapped.
        return np.memmap(path, mode="r").data if file_bytes else path.read_bytes()
    chunks: list[bytes] = []
    with open_file(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            check_unpacked_size(len(chunks) * _CHUNK_BYTES, file_bytes)
            chunks.append(chunk)
    return b"".join(chunks)
