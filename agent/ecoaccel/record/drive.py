"""A drive, and what was found on it."""

from typing import Literal

from ecoaccel.record.base import Value, Verdict
from ecoaccel.record.reading import Reading

Level = Literal["clear", "purge"]


class Scan(Value, frozen=True, kw_only=True):
    """A read of a drive for remaining data. Offsets are in bytes; no content is ever kept."""

    method: Literal["signatures", "sample", "full"]
    seed: int | None = None
    signatures: tuple[str, ...] = ()
    bytes_planned: int = 0
    bytes_read: int = 0
    first_data_at: int | None = None
    first_random_at: int | None = None
    unreadable: tuple[tuple[int, int], ...] = ()


class Drive(Value, frozen=True, kw_only=True):
    """`level` and `technique` are null unless an erase finished and was verified."""

    name: str
    manufacturer: str | None = None
    model: str | None = None
    serial: str | None = None
    serial_source: str | None = None
    firmware: str | None = None
    slot: str | None = None
    transport: str = "unknown"
    medium: Literal["hdd", "ssd", "flash", "unknown"] = "unknown"
    capacity_bytes: int = 0
    sector_bytes: int = 512
    verdict: Verdict = "incomplete"
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    level: Level | None = None
    technique: str | None = None
    smart: dict[str, Reading] = {}
    scan: Scan | None = None


class ExcludedDrive(Value, frozen=True, kw_only=True):
    """A device that was neither read nor written, and has no part in the verdict."""

    name: str
    model: str | None = None
    serial: str | None = None
    reason: str
