"""NVLink and C2C, as NVML reports them."""

import functools
from pathlib import Path

from ecoaccel.hardware.sysfs import attribute
from ecoaccel.hardware.vendors.nvidia.nvml import NvmlCard
from ecoaccel.record.reading import Reading, absent

_FIELD_LINK_COUNT, _FIELD_C2C_COUNT, _FIELD_C2C_STATUS = 91, 170, 171
# Replays, recoveries and CRC errors: as fields up to Hopper, and as the older call's counters.
_ERROR_FIELDS, _ERROR_COUNTERS = (161, 162, 163), (0, 1, 2, 3)
# From Blackwell: malformed packets, recoveries, and errors that correction missed.
_NEWER_ERROR_FIELDS = (206, 215, 219)


def is_nvlink_off() -> bool:
    return "NvLinkDisable: 1" in (attribute(Path("/proc/driver/nvidia/params")) or "")


def link_readings(card: NvmlCard) -> dict[str, Reading]:
    c2c = card.read("c2c_links_offered", lambda: card.field(_FIELD_C2C_COUNT))
    readings = {}
    if c2c.number:
        links = range(int(c2c.number))
        up = card.read("c2c_links_up", lambda: sum(card.field(_FIELD_C2C_STATUS, link) == 1 for link in links))
        readings = {"c2c_links_offered": c2c, "c2c_links_up": up}
    if is_nvlink_off():
        return readings | {"links_up": absent("the driver runs with NVLink off, for want of Fabric Manager")}
    return readings | _nvlink(card)


def _nvlink(card: NvmlCard) -> dict[str, Reading]:
    offered = card.read("links_offered", lambda: card.field(_FIELD_LINK_COUNT))
    if offered.number is None:
        return {"links_offered": offered, "links_up": offered}
    states = [card.attempt(functools.partial(card.get, "NvLinkState", link)) for link in range(int(offered.number))]
    if unread := next((state for state in states if isinstance(state, Reading) and state.failed), None):
        return {"links_offered": offered, "links_up": unread}
    up = [link for link, state in enumerate(states) if state == 1]
    errors = card.read(
        "link_errors",
        lambda: sum(card.field(field, link) for link in up for field in _ERROR_FIELDS),
        lambda: sum(card.field(field, link) for link in up for field in _NEWER_ERROR_FIELDS),
        lambda: sum(card.get("NvLinkErrorCounter", link, counter) for link in up for counter in _ERROR_COUNTERS),
    )
    return {
        "links_offered": offered,
        "links_up": card.read("links_up", lambda: len(up)),
        "link_errors": errors if up else absent("no link is up"),
    }
