"""The papers that a collector signs for a lot's customer: its report, and its certificate of destruction."""

import operator
from collections import Counter
from typing import Literal

from ecoaccel.certificate.acceptance import Verifier
from ecoaccel.certificate.receipt import Decision, Signed, open_signed, payload_type
from ecoaccel.certificate.verification import Unseal, open_sealed
from ecoaccel.errors import VerificationError
from ecoaccel.record.base import Value
from ecoaccel.record.wording import kilograms, time_text
from ecoaccel.standing.carbon import CarbonSteps
from ecoaccel.standing.serials import FATES, SerialFate


class Paper(Signed, frozen=True, kw_only=True):
    """A collector's word on one lot, as of the ledger's entry `sequence`. A practice lot's is simulated."""

    lot: str
    customer: str | None = None
    evidence: Literal["measured", "simulated"] = "measured"

    def facts(self) -> list[tuple[str, str]]:
        whose = [("Lot", self.lot), ("Customer", self.customer or "not named")]
        return [*whose, ("Evidence", self.evidence), ("Issued", time_text(self.received_at))]


class DestroyedDrive(Value, frozen=True, kw_only=True):
    """A drive or another part on a certificate of destruction, and the ledger's decision that closed it."""

    serial: str | None
    model: str | None
    server: str | None
    decision: Decision


class Destruction(Paper, frozen=True, kw_only=True):
    """A certificate of the drives that people have recorded as destroyed."""

    kind = "destruction"
    drives: tuple[DestroyedDrive, ...]

    def facts(self) -> list[tuple[str, str]]:
        return [*Paper.facts(self), *(("Destroyed", d.serial or d.decision.serial or "") for d in self.drives)]


class Credit(Value, frozen=True, array_like=True):
    """The gross kg CO2e that a lot claims for the card at this position in a certificate."""

    record_sha256: str
    position: int
    kg: float


class LotReport(Paper, frozen=True, kw_only=True):
    """A lot's report: its carbon, and the end of each serial. One with no `credited` names none of its evidence."""

    kind = "report"
    carbon: CarbonSteps
    serials: tuple[SerialFate, ...]
    credited: tuple[Credit, ...] | None = None

    def has_totals_of(self, other: "LotReport") -> bool:
        ends = (Counter((each.serial, each.end) for each in report.serials) for report in (self, other))
        return self.carbon == other.carbon and operator.eq(*ends)

    def facts(self) -> list[tuple[str, str]]:
        counts = Counter(each.end for each in self.serials)
        ends = ", ".join(f"{counts[end]:,} {end.replace('_', ' ')}" for end in FATES if counts[end]) or "none"
        carbon = f"{kilograms(self.carbon.net_kg)} net, {kilograms(self.carbon.gross_kg)} gross"
        return [*Paper.facts(self), ("Serials", ends), ("Carbon", carbon)]


# By the kind of file, each with its name in a sentence.
PAPERS: dict[str | None, tuple[type[Paper], str]] = {
    "destruction": (Destruction, "a certificate of destruction"),
    "report": (LotReport, "a lot's report"),
}


def accept_paper(data: bytes, name: str, kind: type[Paper], verifier: Verifier, unseal: Unseal) -> Paper:
    """Raises VerificationError unless it is intact, trusted and on the verifier's terms."""
    envelope, _, _ = open_sealed(data, payload_type(kind), name, unseal)
    paper = open_signed(envelope, kind, verifier.trust, name)
    if paper.evidence != "measured" and not verifier.allow_unmeasured:
        raise VerificationError("it is of a practice lot, whose servers are simulated")
    return paper
