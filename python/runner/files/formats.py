"""Selection of the parser for a file, by extension or by content."""

import zipfile
from compression import lzma, zlib, zstd
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError

from .arff import is_arff, read_arff
from .arrays import read_mat, read_npy, read_npz
from .delimited import read_delimited
from .libsvm import is_libsvm, read_libsvm
from .limits import check_unpacked_size
from .options import Options
from .orange import is_orange, read_orange
from .parquet import read_parquet
from .spreadsheet import read_spreadsheet
from .table import Table
from .text import read_text

_ZIP_READERS = dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_spreadsheet)
_ZIP_READERS[".npz"] = read_npz
_READERS = {".npy": read_npy, ".mat": read_mat, ".parquet": read_parquet, ".pq": read_parquet}
#: What the libraries raise for a corrupt file.
CORRUPT_FILE_ERRORS = (
    *(EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError),
    *(CalamineError, ElementTree.ParseError, pa.ArrowException, RuntimeError),
)


def read_table(options: Options) -> Table:
    """Parse `options.path` into a table with at least one row, without interpreting its columns."""
    table = _dispatch_reader(options)
    if not table.row_count:
        raise ValueError("it holds no rows")
    return table


def _dispatch_reader(options: Options) -> Table:
    path, suffix = options.path, options.path.suffix.lower()
    if path.is_dir():
        return read_parquet(options)
    if suffix in _ZIP_READERS and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
        check_unpacked_size(unpacked_bytes, path.stat().st_size)
    if read := _ZIP_READERS.get(suffix) or _READERS.get(suffix):
        return read(options)
    text = read_text(options)
    if options.separator is None and is_libsvm(text):
        return read_libsvm(text, options)
    if is_arff(text):
        return read_arff(text, options)
    return (read_orange if is_orange(text, path) else read_delimited)(text, options)
