"""The level that each technique reaches, and the order in which they are preferred.

Where NIST SP 800-88 Rev. 1 and IEEE 2883 disagree, the lower level is claimed.
"""

from ecoaccel.record.drive import Drive, Level, Technique

# A block erase or an overwrite needs no trust in how the drive kept its keys, so it comes before a crypto erase.
_STRONGEST_FIRST: tuple[Technique, ...] = (
    *("nvme_sanitize_block", "ata_sanitize_block", "scsi_sanitize_block"),
    *("nvme_sanitize_overwrite", "ata_sanitize_overwrite", "scsi_sanitize_overwrite"),
    *("nvme_sanitize_crypto", "ata_sanitize_crypto", "scsi_sanitize_crypto"),
    *("ata_security_erase_enhanced", "opal_psid_revert", "ata_security_erase"),
    *("nvme_format_user_data", "nvme_format_crypto", "overwrite_twice", "overwrite"),
)
CRYPTOGRAPHIC = {technique for technique in _STRONGEST_FIRST if "crypto" in technique or "opal" in technique}
BY_HOST = ("overwrite", "overwrite_twice")


def level_of(technique: Technique, drive: Drive) -> Level:
    # An overwrite cannot reach all of flash, and a drive that will not say what it is may be flash.
    if technique.endswith("sanitize_overwrite") or technique == "ata_security_erase_enhanced":
        return "purge" if drive.medium == "hdd" else "clear"
    return "purge" if "sanitize" in technique or technique == "opal_psid_revert" else "clear"


def reaches_everything(technique: Technique) -> bool:
    """NVMe Sanitize is defined for the whole subsystem, whatever its namespaces."""
    return technique.startswith("nvme_sanitize")


def available(drive: Drive, has_psid: bool) -> list[Technique]:
    """Strongest first."""
    removable_flash = drive.transport in ("usb", "mmc") and drive.medium != "hdd"
    offered = {*drive.offers, "overwrite_twice" if removable_flash else "overwrite"}
    if not has_psid:
        offered.discard("opal_psid_revert")
    if drive.has("opal_locked"):
        offered &= {"opal_psid_revert"}
    ranked = [technique for technique in _STRONGEST_FIRST if technique in offered]
    return sorted(ranked, key=lambda technique: level_of(technique, drive) != "purge")
