"""What the collector does for agents: certifies their keys and takes their certificates."""

import hashlib
from datetime import timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec

from ecoaccel.certificate.keys import RUN_KEY_LIFE, Role, Signer, Subject, chain_pem
from ecoaccel.certificate.receipt import Receipt, sign_receipt
from ecoaccel.certificate.trust import Trust
from ecoaccel.certificate.verification import open_certificate
from ecoaccel.collector.store import Store
from ecoaccel.delivery.protocol import Assignment, Enrolment, EnrolmentRequest, JobRequest, Upload
from ecoaccel.errors import InputError, VerificationError
from ecoaccel.record.record import now

SERVICE_KEY_LIFE = timedelta(days=3650)


class Refused(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Intake:
    def __init__(self, authority: Signer, store: Store) -> None:
        self.authority, self.store = authority, store
        self._receipt_signer = authority.new_signer(Subject(Role.RECEIPT), now(), SERVICE_KEY_LIFE)

    def lot_for(self, token: str) -> str:
        if (lot := self.store.lot_for(token)) is None:
            raise Refused(401, "The job token is unknown or has expired.")
        return lot

    def assignment(self, token: str, request: JobRequest) -> Assignment:
        lot = self.lot_for(token)
        erased = request.server is not None and self.store.was_erased(lot, request.server)
        certified = request.server is not None and self.store.was_certified(lot, request.server)
        job, assets = self.store.job_for(token)
        return Assignment(lot=lot, job=job, assets=assets, erased_before=erased, certified_before=certified, time=now())

    def enrol(self, lot: str, request: EnrolmentRequest) -> Enrolment:
        if request.lot not in (None, lot):
            raise Refused(403, f"The token is for lot {lot}, and the job is for lot {request.lot}.")
        subject = Subject(Role.AUDIT, lot=lot, server_serial=request.server_serial)
        moment = now()
        chain = self.authority.certify(_proven_key(request.csr), subject, moment, RUN_KEY_LIFE)
        return Enrolment(chain=chain_pem(chain), lot=lot, time=moment)

    def accept(self, lot: str, upload: Upload) -> bytes:
        """Returns the receipt, and only once the certificate is committed."""
        received_at = now()
        try:
            certificate = open_certificate(upload.pdf, "The PDF")
            if certificate.pdf is None or certificate.envelope != upload.envelope:
                raise VerificationError("the PDF does not carry this envelope")
            certificate.check_signer(Trust(self.authority.chain), received_at)
        except (InputError, VerificationError) as error:
            raise Refused(422, f"The certificate does not verify: {str(error).rstrip('.')}.") from None
        if certificate.record.job.lot != lot:
            raise Refused(403, f"The token is for lot {lot}, and the certificate is not.")
        receipt = Receipt(
            record_id=certificate.record.id,
            record_sha256=certificate.record_sha256,
            envelope_sha256=hashlib.sha256(upload.envelope).hexdigest(),
            pdf_sha256=hashlib.sha256(upload.pdf).hexdigest(),
            received_at=received_at,
        )
        stored = self.store.keep(certificate, sign_receipt(receipt, self._receipt_signer))
        if stored.pdf != upload.pdf:
            raise Refused(409, "This record is already stored, in other files.")
        return stored.receipt


def _proven_key(pem: str) -> ec.EllipticCurvePublicKey:
    try:
        request = x509.load_pem_x509_csr(pem.encode())
        key = request.public_key()
        if isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name == "secp256r1" and request.is_signature_valid:
            return key
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise Refused(422, "`csr` must be a PEM certificate request, signed by its own P-256 key.")
