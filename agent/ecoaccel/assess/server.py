"""The verdicts of a whole server."""

from msgspec.structs import replace

from ecoaccel.assess.card import assess_card
from ecoaccel.assess.findings import overheats
from ecoaccel.assess.gaps import data_gaps, hardware_gaps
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
    card_gaps, drive_gaps = list(hardware_gaps(record)), list(data_gaps(record))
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
