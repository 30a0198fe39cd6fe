"""Signs a record under the best authority to be had, and takes it to its destinations."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from ecoaccel.certificate.issue import Certificate, issue_certificate, run_signer
from ecoaccel.certificate.keys import Signer
from ecoaccel.delivery.client import CollectorClient
from ecoaccel.delivery.folder import save_certificate
from ecoaccel.errors import DeliveryError
from ecoaccel.record.record import Record, now


@dataclass
class Handover:
    """`deliver` may be called again after a failure, and repeats only what is still to do."""

    record: Record
    issuer: Signer | None = None
    collector: CollectorClient | None = None
    certificate: Certificate | None = None
    receipt: bytes | None = None
    saved_as: Path | None = None
    failures: list[str] = field(default_factory=list)
    _enrolled: bool = False

    @property
    def delivered(self) -> bool:
        return bool(self.receipt or self.saved_as)

    def deliver(self, folder: Path | None = None) -> Certificate:
        self.failures = []
        if self.collector and not self.receipt:
            try:
                self.receipt = self.collector.upload(self._enrolled_certificate(self.collector))
            except DeliveryError as error:
                self.failures.append(str(error))
        if self.certificate is None:
            self.certificate = issue_certificate(self.record, run_signer(self.record, self.issuer, now()), now())
        if folder:
            try:
                self.saved_as = save_certificate(self.certificate, folder, self.receipt)
            except DeliveryError as error:
                self.failures.append(str(error))
        return self.certificate

    def _enrolled_certificate(self, collector: CollectorClient) -> Certificate:
        if self.certificate is None or not self._enrolled:
            enrolled = collector.enrol(self.record)
            record = replace(self.record, job=replace(self.record.job, lot=enrolled.lot))
            self.certificate = issue_certificate(record, enrolled.signer, enrolled.time)
            self._enrolled = True
        return self.certificate
