"""A drive's verdict, from what was found on it and done to it."""

from msgspec.structs import replace

from ecoaccel.record.base import Verdict, worst
from ecoaccel.record.drive import Attempt, Drive, ObstacleKind, Scan
from ecoaccel.record.wording import TECHNIQUES
from ecoaccel.sanitize.techniques import CRYPTOGRAPHIC, reaches_everything

Finding = tuple[Verdict, str]

_ADVICE: dict[ObstacleKind, str] = {
    "raid_volume": "A RAID volume hides its drives. Put the controller in HBA or JBOD mode and run again.",
    "no_namespace": "The drive lacks a usable namespace ({}). Attach one over the whole drive, and run again.",
    "detached_namespace": "A detached namespace cannot be read (id {}). Attach it and run again.",
    "unallocated_capacity": "Capacity outside any namespace cannot be read ({}). Put it in one and run again.",
    "hidden_area": "An HPA or DCO hides {}. An erase lifts it; if one just did, power-cycle the server and run again.",
    "unchecked_area": "The controller will not say whether an HPA hides data. Move the drive to an AHCI port.",
    "sector_size": "Linux cannot read sectors of {}. Reformat to 512 (sg_format) and run again, or destroy the drive.",
    "no_capacity": "The drive reports no capacity, so it cannot be read. Reseat it and run again, or destroy it.",
    "zoned": "A host-managed zoned drive cannot be erased here. Use its maker's tool, or destroy it.",
    "password_locked": "The drive is locked and needs its ATA password. Unlock it and run again, or destroy it.",
    "opal_locked": "The drive is locked and needs the PSID from its label. Add it to the job's [psids] and run again.",
    "no_answer": "The drive did not answer ({}). Power-cycle the server and run again, or destroy the drive.",
}
_WITHIN_SANITIZE = ("detached_namespace", "unallocated_capacity")
_FAILURES = {
    "failed": "failed",
    "stalled": "stalled",
    "kept_data": "reported success, and left data on the drive",
    "io_errors": "met I/O errors",
}


def judged_check(drive: Drive, why_not_erased: str | None) -> Drive:
    findings = [finding for scan in drive.scans for finding in _scan_findings(scan, len(drive.volumes) > 1)]
    findings += _obstacle_findings(drive)
    if why_not_erased:
        findings.append(("incomplete", why_not_erased))
    if not findings and not 0 < len(drive.scans) == len(drive.volumes):
        findings.append(("incomplete", "The drive was not read. Run again."))
    return _with(drive, findings)


def judged_erase(drive: Drive) -> Drive:
    assert drive.sanitization
    attempts = drive.sanitization.attempts
    last = attempts[-1]
    faulty = next((attempt for attempt in attempts if attempt.outcome == "io_errors" or attempt.unwritable), None)
    if faulty:
        return _with(drive, [("fail", f"The drive has I/O errors{_where(faulty)}, so data may remain. Destroy it.")])
    if last.outcome != "verified":
        blamed = next((attempt for attempt in reversed(attempts) if attempt.outcome in _FAILURES), None)
        if blamed and not drive.has("opal_locked") and last.outcome != "unverified":
            remedy = (
                "Destroy it" if last.level == "clear" or last.outcome == "stalled" else "Allow Clear, or destroy it"
            )
            return _with(drive, [("fail", f"{TECHNIQUES[blamed.technique]} {_FAILURES[blamed.outcome]}. {remedy}.")])
        unproven = (
            f"{TECHNIQUES[last.technique]} could not be verified ({last.status}). Run again, or destroy the drive."
        )
        return _with(drive, [("incomplete", unproven), *_obstacle_findings(drive)])
    covered = [o for o in drive.obstacles if o.kind in _WITHIN_SANITIZE and reaches_everything(last.technique)]
    drive = replace(drive, obstacles=tuple(o for o in drive.obstacles if o not in covered))
    if findings := _obstacle_findings(drive):
        return _with(drive, [("incomplete", "What the host can reach was erased, but not the whole drive."), *findings])
    notes = [*drive.notes, *_notes_on(drive, last, bool(covered))]
    return replace(_with(drive, []), level=last.level, technique=last.technique, notes=tuple(notes))


def _notes_on(drive: Drive, last: Attempt, covered_unreadable: bool) -> list[str]:
    assert drive.sanitization
    notes = []
    if last.level == "clear" and drive.sanitization.level_asked == "purge":
        notes.append("Purge was asked for and not reached. The drive got Clear, as the job allows.")
    if last.level == "clear":
        notes.append("Clear covers what the host can address, and not spare or remapped areas.")
    if last.technique in CRYPTOGRAPHIC:
        notes.append("A cryptographic erase rests on how the drive made and kept its keys, which was not checked.")
    if covered_unreadable:
        notes.append("Sanitize also covers the capacity outside attached namespaces, which could not be read back.")
    if (healthy := drive.smart_after.get("healthy")) and healthy.value is False:
        notes.append("The drive's own health check fails, so it is unfit for resale.")
    return notes


def _where(attempt: Attempt) -> str:
    extents = [
        extent for some in (*attempt.unwritable.values(), *(s.unreadable for s in attempt.scans)) for extent in some
    ]
    return f", first at byte {min(extents)[0]:,}" if extents else ""


def obstacle_advice(drive: Drive) -> list[str]:
    return [_ADVICE[obstacle.kind].format(obstacle.detail) for obstacle in drive.obstacles]


def _obstacle_findings(drive: Drive) -> list[Finding]:
    return [("incomplete", advice) for advice in obstacle_advice(drive)]


def _scan_findings(scan: Scan, name_volume: bool) -> list[Finding]:
    subject = f"Namespace {scan.volume}" if name_volume else "The drive"
    if scan.signatures:
        return [("fail", f"{subject} holds data: {', '.join(scan.signatures)}. Erase it.")]
    if scan.first_data_at is not None:
        return [("fail", f"{subject} holds data, first seen at byte {scan.first_data_at:,}. Erase it.")]
    if scan.unreadable:
        return [("fail", f"{subject} could not be read at byte {scan.unreadable[0][0]:,}. Destroy it.")]
    if scan.first_random_at is not None:
        doubt = "looks random and has no signature: it may be encrypted or crypto-erased. Erase it to be sure."
        return [("incomplete", f"{subject} {doubt}")]
    if not 0 < scan.bytes_planned == scan.bytes_read:
        return [("incomplete", f"{subject} was not read to the end of the plan. Run again.")]
    return []


def _with(drive: Drive, findings: list[Finding]) -> Drive:
    return replace(drive, verdict=worst(v for v, _ in findings), reasons=tuple(reason for _, reason in findings))
