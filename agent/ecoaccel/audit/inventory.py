"""What is in a server, found by reading alone."""

import functools

from ecoaccel.audit.card_examination import CardExamination
from ecoaccel.audit.pipeline import updated_card
from ecoaccel.evidence.server import CardSlot, Server
from ecoaccel.process.workers import Send, Task, Workers
from ecoaccel.record.accelerator import Accelerator

_DEADLINE_S = 60


def read_cards(server: Server) -> list[Accelerator]:
    cards = [slot.card for slot in server.cards]
    with Workers([Task(functools.partial(_read, slot), _DEADLINE_S) for slot in server.cards]) as workers:
        for index, message in workers.messages():
            cards[index] = updated_card(cards[index], message)
    return cards


def _read(slot: CardSlot, send: Send) -> None:
    if slot.access:
        CardExamination(slot.card, slot.access, 0, send).run(with_tests=False)
