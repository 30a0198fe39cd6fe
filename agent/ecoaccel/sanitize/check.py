"""The read-only check of one drive, and its verdict."""

from collections.abc import Callable

from msgspec.structs import replace

from ecoaccel.hardware.drives.medium import Medium
from ecoaccel.record.base import Verdict
from ecoaccel.record.drive import Drive, Scan
from ecoaccel.sanitize.scan import scan_for_data


def check_drive(drive: Drive, medium: Medium, seed: int, progress: Callable[[float], None]) -> Drive:
    if not medium.size:
        return replace(drive, reasons=("The drive reports no capacity, so it cannot be read. Destroy it.",))
    scan = scan_for_data(medium, seed, progress)
    verdict, reasons = judge_scan(scan)
    return replace(drive, scan=scan, verdict=verdict, reasons=reasons)


def judge_scan(scan: Scan) -> tuple[Verdict, tuple[str, ...]]:
    if scan.signatures:
        return "fail", (f"The drive holds data: {', '.join(scan.signatures)}. Erase it.",)
    if scan.first_data_at is not None:
        return "fail", (f"The drive holds data, first seen at byte {scan.first_data_at:,}. Erase it.",)
    if scan.unreadable:
        return "fail", (f"The drive could not be read at byte {scan.unreadable[0][0]:,}. Destroy it.",)
    if scan.first_random_at is not None:
        return "incomplete", (
            "The drive's content looks random and has no signature: it may be encrypted or crypto-erased. "
            "Erase it to be sure.",
        )
    if not 0 < scan.bytes_planned == scan.bytes_read:
        return "incomplete", ("The drive was not read to the end of the plan. Check it again.",)
    return "pass", ()
