"""The verdicts of a whole server."""

from collections import Counter

from msgspec.structs import replace

from ecoaccel.assess.card import assess_card
from ecoaccel.assess.findings import overheats
from ecoaccel.assess.history import history_of
from ecoaccel.record.base import Verdict, worst
from ecoaccel.record.record import Record


def assess_server(record: Record) -> Record:
    """Derives every verdict and figure from the record's own evidence."""
    job, policy = record.job, record.policy
    loaded = [card for card in record.accelerators if card.load]
    chassis_overheats = bool(loaded) and all(map(overheats, loaded))
    cards = tuple(
        assess_card(
            card,
            history_of(card, job, record.drives, record.finished_at.date(), policy),
            policy,
            job.embodied_kg,
            chassis_overheats,
        )
        for card in record.accelerators
    )
    card_gaps = _count_gaps("accelerator", len(cards), job.expected_accelerators, record.not_examined)
    if repeated := [uuid for uuid, count in Counter(card.uuid for card in cards).items() if uuid and count > 1]:
        card_gaps.append(f"More than one card gave the UUID {repeated[0]}, so they cannot be told apart.")
    drive_gaps = _count_gaps("drive", len(record.drives), job.expected_drives, record.not_examined)
    hardware = _verdict([card.verdict for card in cards], card_gaps)
    data = _verdict([*(d.verdict for d in record.drives), *(card.memory_verdict for card in cards)], drive_gaps)
    return replace(
        record,
        accelerators=cards,
        hardware_verdict=hardware,
        data_verdict=data,
        verdict=worst([hardware, data]),
        reasons=(*card_gaps, *drive_gaps),
    )


def _verdict(verdicts: list[Verdict], gaps: list[str]) -> Verdict:
    return worst([*verdicts, "incomplete" if gaps else "pass"])


def _count_gaps(kind: str, found: int, expected: int | None, not_examined: dict[str, str]) -> list[str]:
    if expected != 0 and f"{kind}s" in not_examined:
        return [f"No {kind} was examined: {not_examined[f'{kind}s']}."]
    if expected is None and not found:
        return [f"No {kind} was found. If the server has none, set expected_{kind}s = 0 in the job."]
    if expected is not None and found < expected:
        return [f"The job expects {expected} {kind}s, and {found} could be found. Look for the rest."]
    return []
