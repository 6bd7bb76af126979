"""Reads an MCAP file sequentially, so that it works without the index that a killed run lacks."""

import io
from collections.abc import Iterator
from pathlib import Path

from realward_hardware.errors import InputError, missing_extra

try:
    import zstandard
    from mcap.records import McapRecord
    from mcap.stream_reader import StreamReader
except ImportError as error:
    raise missing_extra("Reading a recording", "record", error) from None

MCAP, ZSTD = b"\x89MCAP", b"\x28\xb5\x2f\xfd"
MAX_RECORD_BYTES = 2**26


class ExactReader(io.BytesIO):
    """A byte stream that raises EOFError on a short read."""

    def read(self, size: int | None = -1, /) -> bytes:
        """Read exactly `size` bytes."""
        content = super().read(size)
        if size is not None and len(content) < size:
            raise EOFError
        return content


def content_of(path: Path, most: int) -> bytes:
    """Up to `most` bytes of a file. A zstd file is decompressed as far as it was written."""
    with path.open("rb") as file:
        packed = file.read(len(ZSTD)) == ZSTD
        file.seek(0)
        stream = (
            zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            if packed
            else file
        )
        content = bytearray()
        try:
            while piece := stream.read(min(2**20, most - len(content))):
                content += piece
        except zstandard.ZstdError as error:
            raise InputError(f"{path} is compressed with zstd, and damaged: {error}") from None
    return bytes(content)


def records_of(content: bytes) -> Iterator[McapRecord]:
    """Every complete record. Raises EOFError after the last if the file is truncated."""
    # After a loss of power, a file's last blocks may have been allocated but never written.
    stream = ExactReader(content.rstrip(b"\0"))
    return StreamReader(stream, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES).records
