"""The limit on a file's decompressed size, which is the same for every format."""

_MIN_LIMIT_BYTES = 256 << 20
_MAX_COMPRESSION_RATIO = 100


def get_size_limit(file_bytes: int) -> int:
    return max(_MAX_COMPRESSION_RATIO * file_bytes, _MIN_LIMIT_BYTES)


def check_unpacked_size(unpacked_bytes: int, file_bytes: int) -> None:
    if unpacked_bytes >= (limit := get_size_limit(file_bytes)):
        raise ValueError(
            f"it unpacks to over {limit >> 20:,} MiB, the limit for a file of {file_bytes:,} "
            "bytes. Save it as .npy or as uncompressed text"
        )
