"""Parquet files, and directories of them with Hive-style partitions."""

import math
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from .limits import check_unpacked_size
from .options import Options
from .table import Column, Table

# Bytes per decoded value. A byte array has an offset, apart from its data.
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4, "INT96": 12}
_BATCH_ROWS = 1 << 14


def read_parquet(options: Options) -> Table:
    partitions = _list_partitions(options.path) if options.path.is_dir() else {options.path: {}}
    file_bytes, unpacked_bytes = sum(path.stat().st_size for path in partitions), 0
    parts: list[pa.Table] = []
    for path, keys in partitions.items():
        part, unpacked_bytes = _read_file(path, unpacked_bytes, file_bytes)
        index_names = (part.schema.pandas_metadata or {}).get("index_columns", [])
        indices = [j for j, name in enumerate(part.column_names) if name in index_names]
        # pandas stores its index last, where the label is expected.
        part = part.select(indices + [j for j in range(part.num_columns) if j not in indices])
        part = pa.Table.from_arrays([*map(_simplify_type, part.columns)], part.column_names)
        for name, value in keys.items():
            if name not in part.column_names:
                part = part.add_column(len(indices), name, pa.repeat(value, len(part)))
        if parts and sorted(part.column_names) != sorted(parts[0].column_names):
            raise ValueError(f"{path.name} has other columns than {next(iter(partitions)).name}")
        parts.append(part)
    table = pa.concat_tables(parts, promote_options="permissive") if parts[1:] else parts[0]
    if not table.num_columns:
        raise ValueError("it holds no columns")
    numbers, names = range(table.num_columns), table.column_names
    return Table(options, numbers, table.columns, names, index_columns=range(len(indices)))


def _list_partitions(directory: Path) -> dict[Path, dict[str, object]]:
    """Map each data file to the values that its `name=value` directories give."""
    from pyarrow import dataset

    if not any(path.suffix in (".parquet", ".pq", ".parq") for path in directory.rglob("*")):
        raise IsADirectoryError(0, "it is a directory with no .parquet file", str(directory))
    return {
        Path(fragment.path): dataset.get_partition_keys(fragment.partition_expression)
        for fragment in dataset.dataset(directory, partitioning="hive").get_fragments()
    }


def _read_file(path: Path, unpacked_bytes: int, file_bytes: int) -> tuple[pa.Table, int]:
    """Read one file within the size limit. Return it and the new total of `unpacked_bytes`."""
    with path.open("rb") as file:
        metadata = parquet.read_metadata(file)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = [(j, group.column(j)) for group in groups for j in range(group.num_columns)]
        declared_bytes = 0
        for j, chunk in chunks:
            width = metadata.schema.column(j).length or _VALUE_BYTES.get(chunk.physical_type, 8)
            declared_bytes += max(chunk.total_uncompressed_size, chunk.num_values * width)
        check_unpacked_size(unpacked_bytes + declared_bytes, file_bytes)
        # The metadata omits the decoded size of strings, so measure them before they are expanded.
        strings = [chunk for _, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
        delta_encoded = {c.path_in_schema for c in strings if "DELTA" in str(c.encodings)}
        dictionary_paths = [*{chunk.path_in_schema for chunk in strings} - delta_encoded]
        reader = parquet.ParquetFile(file, metadata=metadata, read_dictionary=dictionary_paths)
        batches = []
        for batch in reader.iter_batches(256 if delta_encoded else _BATCH_ROWS):
            unpacked_bytes += sum(map(_get_decoded_size, batch.columns))
            check_unpacked_size(unpacked_bytes, file_bytes)
            batches.append(batch)
        return pa.Table.from_batches(batches, reader.schema_arrow), unpacked_bytes


def _get_decoded_size(array: Column) -> int:
    if pa.types.is_dictionary(array.type):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return int(array.indices.nbytes + (pc.sum(lengths).as_py() or 0))
    return int(array.nbytes)


def _simplify_type(column: Column) -> Column:
    """Decode dictionaries, and convert dates to text, decimals to floats and tensors to lists."""
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        return _simplify_type(column.cast(dtype.value_type))
    if isinstance(dtype, pa.FixedShapeTensorType):
        return column.cast(pa.list_(dtype.value_type, math.prod(dtype.shape)))
    if pa.types.is_nested(dtype):
        return column
    if pa.types.is_temporal(dtype) or pa.types.is_decimal(dtype) or "string" in str(dtype):
        column = column.cast(pa.string())
    return column.cast(pa.float64()) if pa.types.is_decimal(dtype) and dtype.scale > 0 else column
