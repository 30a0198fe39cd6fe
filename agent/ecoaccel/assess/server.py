"""The verdicts of a whole server."""

from collections.abc import Sequence

from msgspec.structs import replace

from ecoaccel.assess.card import assess_card
from ecoaccel.assess.feed import assess_feed
from ecoaccel.assess.gaps import data_gaps, hardware_gaps
from ecoaccel.assess.history import history_of
from ecoaccel.assess.modules import judged_together, missing_dies
from ecoaccel.assess.siblings import company_of
from ecoaccel.record.accelerator import Accelerator
from ecoaccel.record.base import Verdict, worst
from ecoaccel.record.record import Record


def assess_server(record: Record) -> Record:
    """Derives every verdict and figure from the record's own evidence."""
    dies = [die for module in record.accelerators for die in module.every_die]
    cards = tuple(_assess_module(module, dies, record) for module in record.accelerators)
    card_gaps, drive_gaps = list(hardware_gaps(record)), list(data_gaps(record))
    hardware = _verdict([card.verdict for card in cards], card_gaps)
    data = _verdict([*(d.verdict for d in record.drives), *(card.memory_verdict for card in cards)], drive_gaps)
    return replace(
        record,
        accelerators=cards,
        feed=record.feed and assess_feed(record.feed, dies),
        hardware_verdict=hardware,
        data_verdict=data,
        verdict=worst([hardware, data]),
        reasons=(*card_gaps, *drive_gaps),
    )


def _assess_module(module: Accelerator, all_dies: Sequence[Accelerator], record: Record) -> Accelerator:
    job, policy = record.job, record.policy
    history = history_of(module, job, record.drives, record.finished_at.date(), policy)
    return judged_together(
        [
            assess_card(die, history, policy, job.embodied_kg, company_of(die, all_dies), missing_dies(module))
            for die in module.every_die
        ]
    )


def _verdict(verdicts: list[Verdict], gaps: list[str]) -> Verdict:
    return worst([*verdicts, "incomplete" if gaps else "pass"])
