"""A drive's bytes, reached without the page cache."""

import mmap
import os
from pathlib import Path

CHUNK_BYTES = 4 << 20


class Medium:
    """Takes over a descriptor. Offsets and lengths are whole sectors, and lengths at most CHUNK_BYTES."""

    def __init__(self, descriptor: int, sector_bytes: int) -> None:
        self.descriptor, self.sector_bytes = descriptor, sector_bytes
        self.size = os.lseek(descriptor, 0, os.SEEK_END)
        self._buffer = aligned_buffer(CHUNK_BYTES)

    def __enter__(self) -> "Medium":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def read(self, offset: int, length: int) -> memoryview:
        """The result lasts until the next read."""
        view = self._buffer[:length]
        if os.preadv(self.descriptor, [view], offset) != length:
            raise OSError(0, "the drive gave fewer bytes than were asked for")
        return view


def aligned_buffer(size: int) -> memoryview:
    """Direct I/O needs memory that starts on a page."""
    return memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))


def open_read_only(node: Path, sector_bytes: int) -> Medium:
    return Medium(os.open(node, os.O_RDONLY | os.O_DIRECT), sector_bytes)
