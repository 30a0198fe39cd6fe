"""Partition tables, file systems, RAID and encryption headers, as libblkid knows them."""

import ctypes
import functools
import os
from pathlib import Path

from ecoaccel.hardware.drives.medium import Medium

_TYPE, _EVEN_WITH_BAD_CHECKSUM = 1 << 5, 1 << 10
# Finds the backup GPT of a drive whose first sectors were zeroed.
_EVEN_WITHOUT_PROTECTIVE_MBR = 1 << 1
_MOST = 32


def find_signatures(medium: Medium) -> tuple[str, ...]:
    """Names only: labels and UUIDs are the owner's data."""
    # libblkid cannot use direct I/O, so it gets a descriptor of its own and an empty cache.
    with Path(f"/proc/self/fd/{medium.descriptor}").open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        blkid = _library()
        probe = ctypes.c_void_p(blkid.blkid_new_probe())
        try:
            if not probe or blkid.blkid_probe_set_device(probe, file.fileno(), *[ctypes.c_int64(0)] * 2):
                raise OSError(0, "libblkid could not open the drive")
            return _probe_all(blkid, probe)
        finally:
            blkid.blkid_free_probe(probe)


def _probe_all(blkid: ctypes.CDLL, probe: ctypes.c_void_p) -> tuple[str, ...]:
    blkid.blkid_probe_enable_superblocks(probe, 1)
    blkid.blkid_probe_set_superblocks_flags(probe, _TYPE | _EVEN_WITH_BAD_CHECKSUM)
    blkid.blkid_probe_enable_partitions(probe, 1)
    blkid.blkid_probe_set_partitions_flags(probe, _EVEN_WITHOUT_PROTECTIVE_MBR)
    found = []
    for _ in range(_MOST):
        # A read error ends the probe too; the scan reads the same places and reports it.
        if blkid.blkid_do_probe(probe) != 0:
            break
        for key, suffix in ((b"TYPE", ""), (b"PTTYPE", " partition table")):
            value = ctypes.c_char_p()
            if blkid.blkid_probe_lookup_value(probe, key, ctypes.byref(value), None) == 0 and value.value:
                found.append(value.value.decode(errors="replace") + suffix)
    return tuple(dict.fromkeys(found))


@functools.cache
def _library() -> ctypes.CDLL:
    blkid = ctypes.CDLL("libblkid.so.1")
    blkid.blkid_new_probe.restype = ctypes.c_void_p
    return blkid
