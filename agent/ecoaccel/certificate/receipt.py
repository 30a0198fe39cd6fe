"""A collector's signed word that it holds a certificate, and since when."""

import msgspec

from ecoaccel.certificate.dsse import open_envelope, seal
from ecoaccel.certificate.keys import Role, Signer
from ecoaccel.certificate.statement import canonical
from ecoaccel.certificate.trust import Trust
from ecoaccel.errors import InputError
from ecoaccel.record.base import Instant, Value

RECEIPT_SUFFIX = ".receipt.json"

_PAYLOAD_TYPE = "application/vnd.ecoaccel.receipt+json"


class Receipt(Value, frozen=True, kw_only=True):
    record_id: str
    record_sha256: str
    envelope_sha256: str
    pdf_sha256: str
    received_at: Instant


def sign_receipt(receipt: Receipt, signer: Signer) -> bytes:
    return seal(canonical(receipt), _PAYLOAD_TYPE, signer)


def open_receipt(data: bytes, trust: Trust, name: str) -> Receipt:
    opened = open_envelope(data, _PAYLOAD_TYPE, name)
    try:
        receipt = msgspec.json.decode(opened.payload, type=Receipt)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{name} holds no readable receipt: {error}.") from None
    trust.check(opened.chain, Role.RECEIPT, receipt.received_at)
    return receipt
