"""What keeps a server from passing, apart from the verdicts of its devices."""

import math
from collections import Counter
from collections.abc import Iterator

from ecoaccel.record.drive import BlindSpot
from ecoaccel.record.record import Record
from ecoaccel.record.wording import serials_text

_BLIND_SPOTS = {
    "no_driver": "The storage controller {} has no working driver, so its drives cannot be seen. Remove them or it.",
    "raid_controller": "The RAID controller {} can hide drives. Count those in the bays, and set expected_drives.",
    "remapped_nvme": "The SATA controller {} hides NVMe drives. Change it from RAID to AHCI mode and run again.",
    "withheld_drive": "The controller withholds the drive {}. Delete its RAID volume and run again.",
    "persistent_memory": "Persistent memory ({}) keeps data. Erase it with the server's firmware, and remove it.",
}


def gaps_in_both(record: Record) -> Iterator[str]:
    if record.interrupted:
        yield "The audit was interrupted. Run it again."
    if (budget := record.budget) and not budget.fits:
        yield f"The required stages need about {math.ceil(budget.needed):,} s; the time budget is {budget.allowed:g} s."


def hardware_gaps(record: Record) -> Iterator[str]:
    yield from _count_gaps("accelerator", len(record.accelerators), record.job.expected_accelerators, record)
    for uuid, count in Counter(card.uuid for card in record.accelerators).items():
        if uuid and count > 1:
            yield f"More than one card gave the UUID {uuid}, so they cannot be told apart."
    if peers := record.peers:
        for sender, rates in zip(peers.addresses, peers.gb_per_s, strict=False):
            if spoilt := [receiver for receiver, rate in zip(peers.addresses, rates, strict=False) if rate == 0]:
                yield f"Data from {sender} reached {', '.join(spoilt)} wrong. Turn ACS off or reseat them, and retest."


def data_gaps(record: Record) -> Iterator[str]:
    expected = record.job.expected_drives
    yield from _count_gaps("drive", len(record.drives), expected, record)
    for spot in record.blind_spots:
        # Only a person can see into the bays, and a count in the job is their word.
        if spot.kind != "raid_controller" or expected is None:
            yield blind_spot_advice(spot)
    yield from (
        f"{drive.name} was left out: {drive.reason}." for drive in record.excluded_drives if drive.may_hold_data
    )
    # The list does not say what each serial is, and one that is missing may be a drive.
    if record.assets and record.assets.missing:
        yield f"Listed for this server and not found: {serials_text(record.assets.missing)}. Look for them."
    if record.erasure.level_asked and not record.erasure.level and record.drives:
        asked = record.erasure.level_asked.capitalize()
        yield f"{asked} was asked for, and nothing was erased: {record.erasure.grounds}."


def blind_spot_advice(spot: BlindSpot) -> str:
    return _BLIND_SPOTS[spot.kind].format(spot.device)


def _count_gaps(kind: str, found: int, expected: int | None, record: Record) -> Iterator[str]:
    if expected != 0 and f"{kind}s" in record.not_examined:
        yield f"No {kind} was examined: {record.not_examined[f'{kind}s']}."
    elif expected is None and not found:
        yield f"No {kind} was found. If the server has none, set expected_{kind}s = 0 in the job."
    elif expected is not None and found < expected:
        yield f"The job expects {expected} {kind}s, and {found} could be found. Look for the rest."
