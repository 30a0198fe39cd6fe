"""Self-encrypting drives, through the kernel's own Opal driver."""

import struct

from msgspec.structs import replace

from ecoaccel.hardware.drives.firmware import Ioctl, Status, little
from ecoaccel.record.drive import Drive, Obstacle

GET_STATUS, PSID_REVERT = 0x800870EC, 0x410870E8
_LOCKING_ENABLED, _LOCKED = 1 << 2, 1 << 3
# struct opal_key
_KEY = struct.Struct("xB6x256s")


def describe_opal(ioctl: Ioctl, drive: Drive) -> Drive:
    try:
        flags = _flags(ioctl)
    except OSError:
        return drive  # Not an Opal drive, or not reachable as one.
    # A revert may erase nothing on a drive whose locking was never turned on.
    if not flags & _LOCKING_ENABLED:
        return drive
    locked = [Obstacle("opal_locked")] if flags & _LOCKED else []
    return replace(drive, offers=(*drive.offers, "opal_psid_revert"), obstacles=(*drive.obstacles, *locked))


def revert(ioctl: Ioctl, psid: str) -> Status:
    result = ioctl(PSID_REVERT, bytearray(_KEY.pack(len(psid), psid.encode())))
    flags = _flags(ioctl)
    raw = f"Opal status {result:#x}{' (is the PSID right?)' if result == 1 else ''}, flags {flags:#x}"
    return Status("failed" if result or flags & (_LOCKING_ENABLED | _LOCKED) else "succeeded", raw)


def _flags(ioctl: Ioctl) -> int:
    status = bytearray(8)
    ioctl(GET_STATUS, status)
    return little(status, 0, 4)
