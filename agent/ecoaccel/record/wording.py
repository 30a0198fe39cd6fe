"""How the record's values are put into words, the same on paper and on screen."""

from datetime import UTC, datetime

from ecoaccel.record.accelerator import Health
from ecoaccel.record.drive import Drive
from ecoaccel.record.reading import Reading
from ecoaccel.record.record import Host

_UNITS = {"count": "", "ratio": "", "text": "", "C": " °C", "C/s": " °C/s"}


def binary_size(size: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size:.0f} B"


def decimal_size(size: float) -> str:
    """As a drive's label gives it."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale * 0.9995:
            return f"{size / scale:.3g} {unit}"
    return f"{size:,.0f} B"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def reading_text(reading: Reading) -> str:
    if reading.value is None:
        return f"{'read failed' if reading.failed else 'absent'}: {reading.reason}"
    if isinstance(reading.value, bool):
        return "yes" if reading.value else "no"
    if isinstance(reading.value, str):
        return reading.value.replace("_", " ")
    if reading.unit == "B":
        return binary_size(reading.value)
    return figure(reading.value) + _UNITS.get(reading.unit or "", f" {reading.unit}")


def grade_text(health: Health) -> str:
    return (health.grade or "ungraded") + (" (provisional)" if health.provisional else "")


def server_text(host: Host) -> str:
    return " ".join(filter(None, (host.manufacturer, host.model))) or "Unidentified server"


def time_text(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def data_text(drive: Drive) -> str:
    """What became of the drive's data, in a few words."""
    scan = drive.scan
    if drive.level:
        return f"{drive.level.capitalize()}: {drive.technique}"
    if drive.verdict == "pass" and scan:
        return f"No data found in {scan.bytes_read / max(drive.capacity_bytes, 1):.0%} read; not erased"
    if scan and (scan.signatures or scan.first_data_at is not None):
        return "Holds data"
    return "Not shown to be clean"
