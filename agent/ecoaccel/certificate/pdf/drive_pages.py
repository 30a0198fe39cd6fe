"""A section for each drive."""

from ecoaccel.certificate.pdf.sheet import Cell, Sheet, verdict_cell
from ecoaccel.record.drive import Drive, Scan
from ecoaccel.record.record import Record
from ecoaccel.record.wording import data_text

_METHODS = {"sample": "sampling by NIST SP 800-88 Rev. 1", "full": "a full read"}


def draw_drives(sheet: Sheet, record: Record) -> None:
    for drive in record.drives:
        _draw_drive(sheet, drive)
    if record.excluded_drives:
        sheet.heading("Excluded drives: neither checked nor erased")
        rows = [[d.name, d.model or "", d.serial or "", d.reason] for d in record.excluded_drives]
        sheet.table((12, 26, 24, 38), rows, ("Drive", "Model", "Serial", "Why"))


def _draw_drive(sheet: Sheet, drive: Drive) -> None:
    sheet.make_room(130)
    sheet.heading(f"Drive {drive.name}")
    facts: list[tuple[str, Cell]] = [
        ("Model", drive.model or "not known"),
        ("Serial", drive.serial or "not known"),
        ("Capacity", f"{drive.capacity_bytes:,} bytes in sectors of {drive.sector_bytes}"),
        ("Verdict", verdict_cell(drive.verdict)),
        ("Data", data_text(drive)),
        ("Checked by", _scan_text(drive.scan)),
    ]
    sheet.facts(facts, label_share=0.28)
    for sentence in (*drive.reasons, *drive.notes):
        sheet.paragraph(sentence, gap=1)


def _scan_text(scan: Scan | None) -> str:
    if scan is None:
        return "not read"
    if scan.method == "signatures":
        return "a search for signatures"
    seed = "" if scan.seed is None else f", seed {scan.seed}"
    return f"{_METHODS[scan.method]}: {scan.bytes_read:,} bytes read{seed}"
