"""A lot's report, held against the certificates and decisions in its bundle. It may claim no more than they show."""

import math
from collections.abc import Iterator, Mapping

from ecoaccel.certificate.papers import Credit, LotReport
from ecoaccel.certificate.receipt import Decision
from ecoaccel.policy import policy_of
from ecoaccel.record.record import Record
from ecoaccel.record.text import serial_key
from ecoaccel.record.wording import kilograms
from ecoaccel.standing.carbon import CarbonSteps
from ecoaccel.standing.serials import SerialFate

# Each figure is rounded to 10 g.
_SLACK_KG = 0.05


class Evidence:
    """What a bundle holds: each record by its hash, and each decision by its place in the ledger."""

    def __init__(self, records: Mapping[str, Record], decisions: Mapping[int, Decision]) -> None:
        self._records, self._decisions = records, decisions
        self._retracted = {each.corrects for each in decisions.values()}
        self._accepted_elsewhere = {
            each.question.other_record_sha256
            for each in decisions.values()
            if each.question and each.action == "confirmed"
        }
        objections = (each for each in decisions.values() if each.action in ("rejected", "recheck_failed"))
        self._objected_to = {(each.record_sha256, each.drive and serial_key(each.drive)) for each in objections}

    def unsupported_in(self, report: LotReport) -> Iterator[str]:
        for fate in report.serials:
            if not self._supports(fate):
                yield f"nothing here shows that {fate.serial or 'a device'} is {fate.end.replace('_', ' ')}"
        yield from self._wrong_in(report.carbon, report.credited or ())

    def _supports(self, fate: SerialFate) -> bool:
        if fate.end in ("missing", "open"):
            return True
        if fate.end != "reused":
            decision = self._decisions.get(fate.entry or 0)
            return bool(decision and decision.action == fate.end and fate.entry not in self._retracted)
        if (record := self._records.get(fate.record_sha256 or "")) is None:
            return fate.record_sha256 in self._accepted_elsewhere
        key = serial_key(fate.serial or "")
        if fate.kind == "gpu":
            passed = (die for card in record.accelerators if card.verdict == "pass" for die in card.every_die)
            return key in (serial_key(die.serial or "") for die in passed)
        if fate.kind == "drive":
            is_objected_to = not self._objected_to.isdisjoint(((fate.record_sha256, None), (fate.record_sha256, key)))
            passed_keys = (serial_key(drive.serial or "") for drive in record.drives if drive.verdict == "pass")
            return key in passed_keys and not is_objected_to
        return True

    def _wrong_in(self, carbon: CarbonSteps, credited: tuple[Credit, ...]) -> Iterator[str]:
        """Transport and refurbishment are the job's own figures, and the job is not here."""
        gross = displaced = 0.0
        for credit in set(credited):
            record = self._records.get(credit.record_sha256)
            cards = record.accelerators[credit.position :][:1] if record else ()
            if record and cards and credit.kg <= (cards[0].carbon.avoided_kg or 0):
                gross += credit.kg
                displaced += credit.kg * policy_of(record.policy).displacement
        with_devices = (record for record in self._records.values() if record.accelerators or record.drives)
        audits = sum(record.footprint.emissions_kg for record in with_devices if record.footprint)
        net = displaced - audits - max(carbon.transport_kg, 0) - max(carbon.refurbishment_kg, 0)
        for name, stated, found in (("gross", carbon.gross_kg, gross), ("net", carbon.net_kg, net)):
            if not math.isclose(stated, found, abs_tol=_SLACK_KG):
                yield f"its {name} carbon is {kilograms(stated)}, and the certificates give {kilograms(found)}"
