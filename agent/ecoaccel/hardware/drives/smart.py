"""A drive's own health counters, from smartctl, which knows the makers' quirks."""

import json
import os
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

Report = dict[str, Any]


def run_smartctl(node: Path) -> Report | Reading:
    """Its exit code is a set of flags, several of which come with good data, so only its output counts."""
    program = shutil.which("smartctl", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if program is None:
        return absent("smartctl is not installed")
    try:
        command = [program, "--json", "--info", "--health", "--attributes", str(node)]
        report = json.loads(subprocess.run(command, capture_output=True, timeout=_SECONDS).stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return failed(f"smartctl gave no report ({type(error).__name__})")
    return report if isinstance(report, dict) else failed("smartctl gave no report")


def smart_readings(report: Report | Reading) -> dict[str, Reading]:
    if isinstance(report, Reading):
        return {"healthy": report}
    found = {name: (unit, _at(report, *path)) for name, (unit, *path) in _PATHS.items()}
    for attribute in _at(report, "ata_smart_attributes", "table") or []:
        if name := _ATTRIBUTES.get(_at(attribute, "id")):
            # Some makers keep other counts in the upper bytes; the text starts with the one that is meant.
            count = str(_at(attribute, "raw", "string")).partition(" ")[0]
            found[name] = ("count", int(count) if count.isdecimal() else None)
    readings = {
        name: Reading(value, unit, _SOURCE)
        for name, (unit, value) in found.items()
        if isinstance(value, int) and 0 <= value < 2**32 - 1 and (value or name != "temperature_c")
    }
    if form := identifier(str(_at(report, "form_factor", "name") or "")):
        readings["form_factor"] = Reading(form, "text", _SOURCE)
    return {"healthy": absent("the drive gives no health status")} | readings


def serial_behind_bridge(report: Report | Reading) -> str | None:
    """A USB bridge reports a serial of its own, unless it passes ATA or NVMe commands through."""
    if isinstance(report, Reading) or _at(report, "device", "protocol") not in ("ATA", "NVMe"):
        return None
    return identifier(str(report.get("serial_number", "")))


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
