"""What only a person can settle. Bad news needs only to be plausible, so good news waits for the answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from ecoaccel.assess.findings import finding
from ecoaccel.policy import Policy
from ecoaccel.record.base import QuestionKind
from ecoaccel.record.finding import Finding
from ecoaccel.standing.chronology import Moment, is_surely_later
from ecoaccel.standing.events import Answered, Audit, Place, Seen


@dataclass(frozen=True, eq=False)
class Question:
    """A question about two audits, or about a device in each.

    `identity` asks whether the two are one device. `order` asks whether the `later` audit did come later.
    `other_lot` asks whether the `later` erase, in another lot, is to close the `earlier` drive.
    """

    kind: QuestionKind
    earlier: Seen | Audit
    later: Seen | Audit

    @property
    def about(self) -> frozenset[Place | int]:
        return frozenset(side.place if isinstance(side, Seen) else side.id for side in (self.earlier, self.later))

    @property
    def own_audit(self) -> Audit:
        """That of the lot whose device it holds open."""
        return audit_in(self.earlier if self.kind == "other_lot" else self.later)

    @property
    def lot(self) -> int:
        return self.own_audit.lot

    @property
    def key(self) -> str:
        """What a form knows it by."""
        return f"{self.kind} {' '.join(sorted(map(str, self.about)))}"

    @property
    def finding(self) -> Finding:
        """It names no lot and no server, as its reader may be another customer."""
        earlier, later = (day_of(audit_in(side)) for side in (self.earlier, self.later))
        if self.kind == "order":
            return finding("order_in_doubt", earlier=earlier, later=later)
        if self.kind == "other_lot":
            return finding("erased_in_another_lot", later=later)
        is_card = isinstance(self.later, Seen) and self.later.device.kind == "card"
        return finding("card_in_doubt" if is_card else "drive_in_doubt", earlier=earlier, later=later)


class Answers:
    """What people have answered. The last answer to a question stands."""

    def __init__(self, answered: Iterable[Answered], policy: Policy) -> None:
        self._policy = policy
        self._last = {(each.kind, each.about): each for each in sorted(answered, key=lambda each: each.sequence)}
        self._consulted: dict[Answered, Question] = {}

    def to(self, question: Question) -> Answered | None:
        if answer := self._last.get((question.kind, question.about)):
            self._consulted[answer] = question
        return answer

    def given_in(self, lot: int) -> list[tuple[Question, bool]]:
        """The answers that have counted so far, and that were this lot's to give."""
        return [(question, answer.is_yes) for answer, question in self._consulted.items() if question.lot == lot]

    def says_yes(self, question: Question) -> bool | None:
        answer = self.to(question)
        return answer.is_yes if answer else None

    def came_after(
        self, good: Audit, bad: Audit, bad_moment: Moment | None = None, trusts_own_clock: bool = True
    ) -> bool | None:
        """Whether good news came after bad, by the clocks or by a person's word. None if a person must be asked.

        The bad news is the audit's own, or else that of a decision on it at `bad_moment`.
        """
        on_one_machine = trusts_own_clock and good.is_of_server_of(bad)
        if is_surely_later(good.moment, bad_moment or bad.moment, on_one_machine, self._policy):
            return True
        return self.says_yes(Question("order", bad, good))


def audit_in(side: Seen | Audit) -> Audit:
    return side.audit if isinstance(side, Seen) else side


def day_of(audit: Audit) -> str:
    return day_at(audit.moment.claimed)


def day_at(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"
