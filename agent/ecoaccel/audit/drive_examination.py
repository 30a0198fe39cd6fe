"""Everything done to one drive, in its own process."""

import secrets

from msgspec.structs import replace

from ecoaccel.audit.card_examination import SEED_BITS
from ecoaccel.audit.events import stage_reporter
from ecoaccel.evidence.server import DriveSlot
from ecoaccel.process.workers import Send
from ecoaccel.sanitize.check import check_drive


def examine_drive(slot: DriveSlot, send: Send) -> None:
    begin = stage_reporter(send, slot.drive.name)
    try:
        with slot.open_medium() as medium:
            send(check_drive(slot.drive, medium, secrets.randbits(SEED_BITS), begin("checking")))
    except OSError as error:
        send(replace(slot.drive, reasons=(f"The drive could not be opened: {error.strerror}.",)))
