"""Partition tables, file systems, RAID and encryption headers, as libblkid knows them."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from ecoaccel.hardware.drives.medium import Medium

_LABEL, _TYPE, _EVEN_WITH_BAD_CHECKSUM = 1 << 1, 1 << 5, 1 << 10
# Finds the backup GPT of a drive whose first sectors were zeroed.
_EVEN_WITHOUT_PROTECTIVE_MBR = 1 << 1
_MOST = 128

Pointer = ctypes.c_void_p


def find_signatures(medium: Medium) -> tuple[str, ...]:
    """Names only: labels and UUIDs are the owner's data."""
    with _probe(medium) as probe:
        found = _values(probe, {b"TYPE": "", b"PTTYPE": " partition table"})
    return tuple(dict.fromkeys(found))


def find_labels(medium: Medium) -> set[str]:
    """Every file system's label and partition's name, read from the medium, since udev's may be absent or old."""
    blkid, labels, extents = _library(), set(), [(0, 0)]
    with _probe(medium) as probe:
        table = Pointer(blkid.blkid_probe_get_partitions(probe))
        for number in range(min(blkid.blkid_partlist_numof_partitions(table), _MOST) if table else 0):
            partition = Pointer(blkid.blkid_partlist_get_partition(table, number))
            labels.add((blkid.blkid_partition_get_name(partition) or b"").decode(errors="replace"))
            start, size = blkid.blkid_partition_get_start(partition), blkid.blkid_partition_get_size(partition)
            if 0 < start * 512 < medium.size:
                extents.append((start * 512, min(size * 512, medium.size - start * 512)))
    for offset, length in extents:
        with _probe(medium, offset, length) as probe:
            labels.update(_values(probe, {b"LABEL": "", b"LABEL_FATBOOT": ""}))
    return labels


@contextlib.contextmanager
def _probe(medium: Medium, offset: int = 0, length: int = 0) -> Iterator[Pointer]:
    # libblkid cannot use direct I/O, so it gets a descriptor of its own and an empty cache.
    with Path(f"/proc/self/fd/{medium.descriptor}").open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        blkid = _library()
        probe = Pointer(blkid.blkid_new_probe())
        try:
            if not probe or blkid.blkid_probe_set_device(probe, file.fileno(), *map(ctypes.c_int64, (offset, length))):
                raise OSError(0, "libblkid could not open the drive")
            blkid.blkid_probe_enable_superblocks(probe, 1)
            blkid.blkid_probe_set_superblocks_flags(probe, _LABEL | _TYPE | _EVEN_WITH_BAD_CHECKSUM)
            blkid.blkid_probe_enable_partitions(probe, 1)
            blkid.blkid_probe_set_partitions_flags(probe, _EVEN_WITHOUT_PROTECTIVE_MBR)
            yield probe
        finally:
            blkid.blkid_free_probe(probe)


def _values(probe: Pointer, suffixes: dict[bytes, str]) -> list[str]:
    blkid, found = _library(), []
    for _ in range(_MOST):
        # A read error ends the probe too; the scan reads the same places and reports it.
        if blkid.blkid_do_probe(probe) != 0:
            break
        for key, suffix in suffixes.items():
            value = ctypes.c_char_p()
            if blkid.blkid_probe_lookup_value(probe, key, ctypes.byref(value), None) == 0 and value.value:
                found.append(value.value.decode(errors="replace") + suffix)
    return found


@functools.cache
def _library() -> ctypes.CDLL:
    blkid = ctypes.CDLL("libblkid.so.1")
    for name in ("blkid_new_probe", "blkid_probe_get_partitions", "blkid_partlist_get_partition"):
        getattr(blkid, name).restype = Pointer
    blkid.blkid_partition_get_name.restype = ctypes.c_char_p
    blkid.blkid_partition_get_start.restype = blkid.blkid_partition_get_size.restype = ctypes.c_int64
    return blkid
