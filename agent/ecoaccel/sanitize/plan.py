"""Decides what is to be done to a drive. A pure function of the inventory and the order."""

from dataclasses import dataclass, field
from typing import Literal

from ecoaccel.record.drive import Drive, ExcludedDrive, Exclusion, Level, Technique
from ecoaccel.sanitize.techniques import available, level_of

_EXCLUSIONS: dict[Exclusion, str] = {
    "boot_medium": "the boot medium",
    "boot_label": "a boot medium (labelled ECOACCELSYS)",
    "report_stick": "a report stick (labelled ECOACCEL)",
    "virtual_media": "the BMC's virtual media",
    "optical": "an optical drive; take out any disc",
    "no_medium": "a reader with no medium in it",
    "remote": "network storage, which is not part of this server",
    "unknown_transport": "it is not known to be local. Erase it by other means, or remove it",
    "in_use": "it is mounted or held by the running system. Boot the image to erase it",
    "partly_named": "it has namespaces that were not named. Name the controller, such as /dev/nvme0",
}
_MAY_HOLD_DATA = {"unknown_transport", "in_use", "partly_named"}
# Reading these does no harm, and tells the operator more than leaving them out would.
_MAY_BE_CHECKED = {"in_use", "partly_named"}


@dataclass(frozen=True)
class Order:
    """With no `level`, nothing is written. `psids` are by drive serial."""

    level: Level | None = None
    allow_clear: bool = False
    verify: Literal["sample", "full"] = "sample"
    psids: dict[str, str] = field(default_factory=dict, repr=False)

    def psid_for(self, drive: Drive) -> str | None:
        return self.psids.get(drive.serial or "")


@dataclass(frozen=True)
class Plan:
    """`techniques` are tried in turn. `why_not` says why a drive that was to be erased is only checked."""

    action: Literal["exclude", "check", "erase"]
    techniques: tuple[Technique, ...] = ()
    why_not: str | None = None


def plan_for(drive: Drive, order: Order) -> Plan:
    if set(drive.exclusions) - (set() if order.level else _MAY_BE_CHECKED):
        return Plan("exclude")
    if order.level is None:
        return Plan("check")
    if drive.write_protected:
        return Plan("check", why_not="The drive is write-protected, so it was not erased. Lift that, or destroy it.")
    # The obstacle's own advice says what to do.
    if drive.has("raid_volume", "sector_size", "no_capacity", "zoned", "no_answer") or not drive.volumes:
        return Plan("check", why_not="The drive was not erased.")
    offered = available(drive, has_psid=bool(order.psid_for(drive)))
    if order.level == "purge" and not order.allow_clear:
        offered = [technique for technique in offered if level_of(technique, drive) == "purge"]
    if offered:
        return Plan("erase", tuple(offered))
    if drive.has("opal_locked"):
        return Plan("check", why_not="The drive was not erased.")
    return Plan(
        "check",
        why_not="The drive offers no Purge technique, so it was not erased. Set allow_clear = true, or destroy it.",
    )


def as_excluded(drive: Drive) -> ExcludedDrive:
    first = min(drive.exclusions, key=list(_EXCLUSIONS).index)
    # A label must not be a way for an internal drive to escape the audit.
    is_internal = first in ("boot_label", "report_stick") and drive.transport not in ("usb", "mmc")
    is_internal &= "optical" not in drive.exclusions
    return ExcludedDrive(
        name=drive.name,
        model=drive.model,
        serial=drive.serial,
        reason=_EXCLUSIONS[first] + (", but an internal one. Remove the label or the drive" if is_internal else ""),
        may_hold_data=first in _MAY_HOLD_DATA or is_internal,
    )
