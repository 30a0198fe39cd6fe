"""A finished audit, as the screen shows it."""

from ecoaccel.console.screen import Outcome
from ecoaccel.record.record import Record


def outcome_of(record: Record, record_sha256: str) -> Outcome:
    named = [(card.verdict, card.pci_address or "card", card.reasons) for card in record.accelerators]
    named += [(d.verdict, d.name + (f" ({d.serial})" if d.serial else ""), d.reasons) for d in record.drives]
    named.sort(key=lambda device: device[0] != "fail")
    problems = [f"{name}: {reasons[0]}" for _, name, reasons in named if reasons]
    label = "" if record.evidence == "measured" else f"{record.evidence.upper()}. "
    summary = f"{label}Hardware {record.hardware_verdict}, data {record.data_verdict}"
    return Outcome(record.verdict, summary, [*problems, *record.reasons], record_sha256)


def next_action(record: Record) -> str:
    """For a server whose certificate has been delivered."""
    failed = [drive for drive in record.drives if drive.verdict == "fail"]
    if doomed := [drive.name for drive in failed if drive.sanitization or record.erasure.level]:
        return f"Pull and destroy {', '.join(doomed)}. Type blink {doomed[0]} to find it."
    if failed:
        return "The server holds data and must not leave. Type erase to erase its drives."
    if record.verdict == "pass":
        return "Power off, unplug the server for five minutes, and release it."
    if record.data_verdict == "pass" and record.hardware_verdict == "fail":
        return "No data is left. Power off, and take out the failed cards."
    again = "erase" if record.erasure.level_asked and record.data_verdict != "pass" else "rerun"
    return f"The server must not leave yet. Put right what is listed below, then type {again}."
