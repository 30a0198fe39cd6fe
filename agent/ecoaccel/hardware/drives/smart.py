"""A drive's own health counters, from smartctl, which knows the makers' quirks."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ecoaccel.record.reading import Reading, absent, failed
from ecoaccel.record.text import identifier

_SOURCE = "smartctl"
_NVME = "nvme_smart_health_information_log"
_PATHS = {
    "healthy": ("flag", "smart_status", "passed"),
    "power_on_hours": ("h", "power_on_time", "hours"),
    "power_cycles": ("count", "power_cycle_count"),
    "temperature_c": ("C", "temperature", "current"),
    "grown_defects": ("count", "scsi_grown_defect_list"),
    "media_errors": ("count", _NVME, "media_errors"),
    "life_used": ("%", _NVME, "percentage_used"),
    "spare_left": ("%", _NVME, "available_spare"),
}
_ATTRIBUTES = {5: "reallocated_sectors", 197: "pending_sectors", 198: "uncorrectable_sectors"}
_SECONDS = 60
_HOTTEST_C = 150

Report = dict[str, Any]


def run_smartctl(node: Path) -> Report | Reading:
    """Its exit code is a set of flags, several of which come with good data, so only its output counts."""
    program = shutil.which("smartctl", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if program is None:
        return absent("smartctl is not installed")
    try:
        command = [program, "--json", "--info", "--health", "--attributes", str(node)]
        report = json.loads(subprocess.run(command, capture_output=True, timeout=_SECONDS).stdout)
    except (OSError, ValueError, RecursionError, subprocess.TimeoutExpired) as error:
        return failed(f"smartctl gave no report ({type(error).__name__})")
    return report if isinstance(report, dict) else failed("smartctl gave no report")


def smart_readings(report: Report | Reading) -> dict[str, Reading]:
    if isinstance(report, Reading):
        return {"healthy": report}
    found = {name: (unit, _at(report, *path)) for name, (unit, *path) in _PATHS.items()}
    table = _at(report, "ata_smart_attributes", "table")
    for attribute in table if isinstance(table, list) else []:
        if isinstance(number := _at(attribute, "id"), int) and (name := _ATTRIBUTES.get(number)):
            # Some makers keep other counts in the upper bytes; the text starts with the one that is meant.
            count = re.match(r"[0-9]{1,10}(?= |$)", _text(attribute, "raw", "string"))
            found[name] = ("count", int(count[0]) if count else None)
    readings = {name: Reading(value, unit, _SOURCE) for name, (unit, value) in found.items() if _can_be(value, unit)}
    if form := identifier(_text(report, "form_factor", "name")):
        readings["form_factor"] = Reading(form, "text", _SOURCE)
    return {"healthy": absent("the drive gives no health status")} | readings


def serial_behind_bridge(report: Report | Reading) -> str | None:
    """A USB bridge reports a serial of its own, unless it passes ATA or NVMe commands through."""
    if isinstance(report, Reading) or _at(report, "device", "protocol") not in ("ATA", "NVMe"):
        return None
    return identifier(_text(report, "serial_number"))


def _can_be(value: object, unit: str) -> bool:
    if not isinstance(value, int) or isinstance(value, bool) != (unit == "flag"):
        return False
    return 0 < value <= _HOTTEST_C if unit == "C" else 0 <= value < 2**32 - 1


def _text(value: Any, *path: str) -> str:
    return found if isinstance(found := _at(value, *path), str) else ""


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
