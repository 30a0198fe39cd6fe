"""Signs a record under the best authority to be had, and takes it to its destinations."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ecoaccel.audit.clock import Clock
from ecoaccel.certificate.issue import Certificate, issue_certificate, run_signer
from ecoaccel.certificate.keys import Signer, lot_of
from ecoaccel.delivery.client import CollectorClient
from ecoaccel.delivery.folder import save_certificate
from ecoaccel.errors import DeliveryError
from ecoaccel.record.record import Record


@dataclass
class Handover:
    """Each step may be tried again after a failure, and repeats only what is still to do."""

    record: Record
    issuer: Signer | None = None
    collector: CollectorClient | None = None
    clock: Clock = field(default_factory=Clock)
    receipt: bytes | None = None
    saved_as: Path | None = None
    failures: list[str] = field(default_factory=list)
    _certificate: Certificate | None = None
    _enrolled: bool = False

    @property
    def delivered(self) -> bool:
        return bool(self.receipt or self.saved_as)

    @property
    def is_self_signed(self) -> bool:
        return not (self._enrolled or self.issuer)

    def deliver(self, folder: Path | None = None) -> Certificate:
        self.upload()
        if folder:
            try:
                self.saved_as = save_certificate(self.certificate(), folder, self.receipt)
            except DeliveryError as error:
                self.failures.append(str(error))
        return self.certificate()

    def upload(self) -> None:
        self.failures = []
        if not self.collector or self.receipt:
            return
        try:
            if not self._enrolled or not self._is_current():
                enrolled = self.collector.enrol(self.record)
                self.clock = Clock.set_to(enrolled.time, "collector")
                self._certificate, self._enrolled = self._issue(enrolled.signer), True
            self.receipt = self.collector.upload(self.certificate())
        except DeliveryError as error:
            self.failures.append(str(error))

    def certificate(self) -> Certificate:
        if self._certificate is None:
            lot = lot_of(self.issuer.chain[0]) if self.issuer else None
            record = replace(self.record, job=replace(self.record.job, lot=self.record.job.lot or lot))
            self._certificate = self._issue(run_signer(record, self.issuer, self.clock.now()))
        return self._certificate

    def adopt(self, issuer: Signer) -> None:
        """Signs again under a key that has turned up, if there was none before and this one fits."""
        own = issuer.chain[0]
        in_date = own.not_valid_before_utc <= self.clock.now() <= own.not_valid_after_utc
        if self.is_self_signed and in_date and self.record.job.lot in (None, lot_of(own)):
            self.issuer, self._certificate = issuer, None

    def _issue(self, signer: Signer) -> Certificate:
        record = replace(self.record, job=replace(self.record.job, lot=lot_of(signer.chain[0])))
        return issue_certificate(self.clock.correct(record), signer, self.clock.now())

    def _is_current(self) -> bool:
        """A collector that stays down can outlast the run's key."""
        return self.clock.now() < self.certificate().valid_until
