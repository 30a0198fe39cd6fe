"""How the record's values are put into words, the same on paper and on screen."""

from datetime import UTC, datetime

from ecoaccel.record.accelerator import Accelerator, Health
from ecoaccel.record.drive import Drive, Level, Technique
from ecoaccel.record.platform import BmcClearing, TpmClearing, TpmContents, Untried
from ecoaccel.record.reading import Reading
from ecoaccel.record.record import AssetRows, Host, Reconciliation, Record
from ecoaccel.record.text import printable
from ecoaccel.record.thermal_log import ThermalLog

UNTRIED: dict[Untried, str] = {
    "absent": "not tried, as the server shows none",
    "out_of_scope": "not tried, as that needs an audit of the whole server in the image",
}
TECHNIQUES: dict[Technique, str] = {
    "nvme_sanitize_block": "NVMe Sanitize block erase",
    "nvme_sanitize_crypto": "NVMe Sanitize crypto erase",
    "nvme_sanitize_overwrite": "NVMe Sanitize overwrite",
    "nvme_format_crypto": "NVMe Format crypto erase",
    "nvme_format_user_data": "NVMe Format user data erase",
    "ata_sanitize_block": "ATA SANITIZE block erase",
    "ata_sanitize_crypto": "ATA SANITIZE crypto scramble",
    "ata_sanitize_overwrite": "ATA SANITIZE overwrite",
    "ata_security_erase_enhanced": "ATA enhanced Security Erase",
    "ata_security_erase": "ATA Security Erase",
    "scsi_sanitize_block": "SCSI SANITIZE block erase",
    "scsi_sanitize_crypto": "SCSI SANITIZE crypto erase",
    "scsi_sanitize_overwrite": "SCSI SANITIZE overwrite",
    "controller_crypto_erase": "RAID controller's crypto erase",
    "opal_psid_revert": "Opal PSID revert",
    "overwrite": "Overwrite, one pass",
    "overwrite_twice": "Overwrite, two passes",
}

ONLY_CHECKED = "Checked, not sanitized"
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
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z.3g}"


def kilograms(mass: float, places: int = 2) -> str:
    """Carbon can be below zero, and a mass that rounds to nothing has no sign."""
    return f"{mass:z,.{places}f} kg"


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


def best_text(health: Health) -> str:
    """What an ungraded card could still reach."""
    grade = f"grade {health.best_grade} at best, " if health.best_grade else ""
    return f"{grade}index {health.best_index or 0:.1f} at best"


def server_text(host: Host) -> str:
    return " ".join(filter(None, (host.manufacturer, host.model))) or "Unidentified server"


def host_line(host: Host) -> str:
    return f"{server_text(host)}, serial {host.serial or 'not known'}"


def time_text(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def standard_text(card: Accelerator) -> str | None:
    """The card's result under the standard policy, where a job's changes gave it another."""
    if card.standard_verdict is None or (card.standard_verdict, card.health.standard_grade) == (
        card.verdict,
        card.health.grade,
    ):
        return None
    return f"standard policy: {card.standard_verdict}, {card.health.standard_grade or 'ungraded'}"


def standard_verdict_text(record: Record) -> str | None:
    """The server's result under the standard policy, where a job's changes gave it or any card another."""
    regraded = sum(standard_text(card) is not None for card in record.accelerators)
    if record.standard_verdict in (None, record.verdict) and not regraded:
        return None
    cards = f"; {regraded} {'cards differ' if regraded > 1 else 'card differs'}" if regraded else ""
    return f"Standard policy: {str(record.standard_verdict).upper()}{cards}"


def only_checked_text(record: Record) -> str | None:
    """What must stand beside a data verdict that could be taken for an erase."""
    count = sum(drive.is_only_checked for drive in record.drives)
    return f"{count} {'drives' if count > 1 else 'drive'} {ONLY_CHECKED.lower()}" if count else None


def adoption_text(record: Record) -> str | None:
    """What must stand beside the verdict of a record that was first self-signed."""
    if record.adoption is None:
        return None
    person = printable(record.adoption.person or "") or "a person at the site"
    return f"Self-signed, and adopted on {record.adoption.at:%Y-%m-%d} on the word of {person}"


def verdict_text(record: Record, word: str) -> str:
    """A record's verdict, spelt as `word`, with all that qualifies it."""
    parts = filter(None, (f"data {record.data_verdict}", only_checked_text(record)))
    text = f"{word} (hardware {record.hardware_verdict}, {'; '.join(parts)})"
    if record.is_of_one_device:
        text = f"{word} ({result_text(record)})"
    return ". ".join(filter(None, (text, standard_verdict_text(record), adoption_text(record))))


def drive_verdict_text(drive: Drive) -> str:
    return "CHECKED" if drive.is_only_checked else drive.verdict.upper()


def technique_text(technique: Technique, level: Level | None) -> str:
    return f"{TECHNIQUES[technique]} ({level.capitalize() if level else 'the volume only'})"


def data_text(drive: Drive) -> str:
    """What became of the drive's data, in a few words."""
    if drive.level and drive.technique:
        lowered = drive.sanitization and drive.sanitization.level_asked == "purge" and drive.level == "clear"
        return f"{drive.level.capitalize()}{', not Purge' if lowered else ''}: {TECHNIQUES[drive.technique]}"
    if drive.is_only_checked:
        return ONLY_CHECKED
    if drive.has("raid_member"):
        return "Hidden by its RAID controller"
    if drive.has("raid_volume") and drive.attempts and drive.attempts[-1].outcome == "verified":
        return "Volume overwritten; no drive cleared"
    if drive.attempts and drive.attempts[-1].outcome == "unverified":
        return "The erase could not be verified"
    if drive.attempts:
        return "The erase did not succeed"
    return "Holds data" if any(scan.found_data for scan in drive.scans) else "Not shown to be clean"


def serials_text(serials: tuple[str, ...], most: int = 16) -> str:
    return ", ".join(serials[:most]) + (f" and {len(serials) - most} more" if serials[most:] else "")


def assets_lines(assets: Reconciliation | None) -> list[str]:
    """Missing serials are among the record's findings."""
    if assets is None:
        return []
    whole, rest = assets.agreed + assets.not_compared, assets.not_compared
    lines = [
        f"{assets.agreed} of the {whole} serials here agree with the customer's list; {rest} "
        f"{'were' if rest > 1 else 'was'} not compared, for want of an entry in the list or of a serial."
        if rest
        else f"All {whole} serials here agree with the customer's list."
    ]
    if assets.unexpected:
        lines.append(f"Not on the customer's list for this server: {serials_text(assets.unexpected)}.")
    if assets.not_here_count:
        which = serials_text(assets.not_here) or f"{assets.not_here_count:,} serials"
        lines.append(f"Listed with no server, and missing from this one: {which}.")
    return lines + ([rows_text(assets.rows)] if assets.rows else [])


def rows_text(rows: AssetRows) -> str:
    return f"Rows of the customer's list: {rows.used:,} used, {rows.skipped:,} skipped."


def footprint_lines(record: Record, displacement: float) -> list[str]:
    if not (used := record.footprint):
        return []
    job, cpu = record.job, used.cpu_energy_j
    if not used.kwh:
        lines = ["The audit's own energy could not be measured."]
    else:
        left_out = [] if cpu.number else [f"the CPUs, as {cpu.reason}"]
        left_out += [f"{used.unmetered_dies} cards that report no power"] if used.unmetered_dies else []
        lines = [
            f"This audit used {figure(used.kwh * 1000)} Wh and emitted {figure(used.emissions_kg * 1000)} g CO2e, at a "
            f"corrected {figure(used.corrected_grid)} g/kWh: a PUE of {used.pue:.2f} on a grid of "
            f"{figure(used.grid.value)} ({used.grid.source}).",
            f"Not metered: {'; '.join([*left_out, 'fans, drives and power supplies'])}.",
        ]
    if record.accelerators:
        others = job.transport_kg + job.refurbishment_kg
        lines.append(
            f"Net: {kilograms(used.net_kg, 1)} CO2e, if {displacement:.0%} of the reuse displaces new cards, "
            f"less the audit{f' and {figure(others)} kg for transport and refurbishment' if others else ''}."
        )
    return lines


def log_text(log: ThermalLog) -> str:
    hours = sum(log.hours)
    mean = sum(celsius * time for celsius, time in enumerate(log.hours, log.lowest_c)) / hours
    return (
        f"{log.first:%Y-%m-%d} to {log.last:%Y-%m-%d}, {min(hours / max(log.span_hours, 1e-9), 1):.0%} covered, "
        f"mean {mean:.0f} °C, peak {log.lowest_c + len(log.hours) - 1} °C, {log.cycles:,} cycles"
    )


def platform_facts(record: Record) -> list[tuple[str, str]]:
    facts = []
    if boot := record.boot:
        secure = {True: "on", False: "off", None: "not known"}[boot.secure_boot]
        facts.append(
            ("Boot", f"{boot.firmware.upper()}, Secure Boot {secure}, lockdown {boot.lockdown or 'not known'}")
        )
    if bmc := record.bmc:
        read = {"firmware": bmc.firmware, "accounts enabled": bmc.enabled_accounts, "log entries": bmc.log_entries}
        facts.append(("BMC", ", ".join(f"{name} {'not read' if v is None else v}" for name, v in read.items())))
    if record.bmc_clearing:
        facts.append(("BMC clearing", _bmc_clearing_text(record.bmc_clearing)))
    if record.tpm_clearing:
        facts.append(("TPM clearing", _tpm_clearing_text(record.tpm_clearing)))
    return facts


def _bmc_clearing_text(bmc: BmcClearing) -> str:
    if bmc.untried:
        return UNTRIED[bmc.untried]
    accounts = f"accounts found {bmc.accounts_found}, left {bmc.accounts_left}"
    if bmc.accounts_left is None:
        accounts = "accounts NOT read back"
    elif bmc.accounts_left:
        accounts += f" (enabled {bmc.enabled_accounts}, perhaps with an old password {bmc.old_passwords})"
    log = {False: "cleared and read back", True: "NOT cleared", None: "NOT read back"}[bmc.has_old_entries]
    return f"{accounts}; event log {log}"


def _tpm_clearing_text(tpm: TpmClearing) -> str:
    if tpm.untried:
        return UNTRIED[tpm.untried]
    if not tpm.cleared_by:
        return "NOT cleared" + ("; the firmware was asked to clear it at the next boot" if tpm.is_requested else "")
    read = f"read back with {tpm_contents_text(tpm.left)}" if tpm.left else "NOT read back"
    return f"TPM2_Clear under the {tpm.cleared_by} hierarchy; {read}"


def tpm_contents_text(held: TpmContents) -> str:
    if held == TpmContents():
        return "no password, key or index of an owner's"
    return f"an owner's passwords ({len(held.passwords)}), keys ({held.keys}) and indices ({held.indices})"


def device_of(record: Record) -> Accelerator | Drive:
    """The one device of a device's certificate."""
    devices: tuple[Accelerator | Drive, ...] = (*record.accelerators, *record.drives)
    return devices[0]


def result_text(record: Record) -> str:
    """What a device's certificate comes to, in two or three words."""
    device = device_of(record)
    if isinstance(device, Drive):
        done = f"Sanitized: {device.level.capitalize()}" if device.level else ONLY_CHECKED
        return done if record.verdict == "pass" else f"{record.verdict.upper()}: {device.disposition}"
    if record.verdict == "pass":
        return f"Grade {grade_text(device.health)}"
    if record.verdict == "fail":
        return "FAIL: recycle"
    return f"INCOMPLETE: {f'{best} at best' if (best := device.health.best_grade) else 'no grade'}"
