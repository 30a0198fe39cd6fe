"""What a collector signs. Receipts and decisions are links of one hash chain, and a head names its last."""

from datetime import date, datetime
from typing import ClassVar, Literal, TypeVar

import msgspec

from ecoaccel.certificate.dsse import open_envelope, seal
from ecoaccel.certificate.keys import Role, Signer
from ecoaccel.certificate.statement import canonical
from ecoaccel.certificate.trust import Trust
from ecoaccel.errors import InputError
from ecoaccel.job.assets import Asset
from ecoaccel.record.base import Instant, QuestionKind, Value

RECEIPT_SUFFIX = ".receipt.json"

Action = Literal[
    "accepted",
    "rejected",
    "power_removed",
    "destroyed",
    "sampled",
    "recheck_passed",
    "recheck_failed",
    "reset",
    "confirmed",
    "denied",
    "failure_lifted",
    "filed",
    "vouched",
    "disowned",
    "recycled",
    "returned",
    "never_received",
    "retracted",
    "explained",
    "adopted",
]
ANSWERS: tuple[Action, ...] = ("confirmed", "denied")


class Signed(Value, frozen=True, kw_only=True):
    """Anything that a collector signs.

    `previous` is the SHA-256 of the link before. A head and a manifest give that of the last link.
    What a leaked authority signed is signed again by the new one, and then has a `renewed_at`.
    """

    kind: ClassVar[str]
    received_at: Instant
    sequence: int = 0
    previous: str = ""
    renewed_at: Instant | None = None


class Receipt(Signed, frozen=True, kw_only=True):
    """A collector's word that it holds these files.

    A `late` one came after its key had expired, so it dates nothing. An `uploaded` one came from its agent.
    With a reason to be `held`, the certificate's good news waits until a person has vouched for it. `pdf_sha256` is
    empty if only the envelope came.
    """

    kind = "receipt"
    record_id: str
    record_sha256: str
    envelope_sha256: str
    pdf_sha256: str
    late: bool = False
    uploaded: bool = False
    held: str | None = None


class Destroying(Value, frozen=True, kw_only=True):
    """How something was destroyed or otherwise came to its end, on which day, who did it and who saw it done."""

    method: str | None = None
    day: date | None = None
    done_by: str | None = None
    witness: str | None = None


class Asked(Value, frozen=True, kw_only=True):
    """A question about a certificate and another. `positions` are those of a device in each, if it is about two."""

    kind: QuestionKind
    other_record_sha256: str
    positions: tuple[int, int] | None = None


class Decision(Signed, frozen=True, kw_only=True):
    """A person's word on a certificate, or on one drive or card of it, countersigned.

    An answer has its `question`, and a filing has the id of its lot. The end of a server, or of what no audit has seen,
    has its `asset` and its lot's id, and no certificate. A retraction names the entry that it `corrects`.
    """

    kind = "decision"
    record_sha256: str | None = None
    drive: str | None = None
    card: str | None = None
    action: Action
    person: str
    note: str = ""
    destroying: Destroying | None = None
    question: Asked | None = None
    lot_id: str | None = None
    asset: Asset | None = None
    corrects: int | None = None

    @property
    def serial(self) -> str | None:
        """Of what it is about, or that device's slot if it has none."""
        return self.asset.serial if self.asset else self.drive or self.card


class Head(Signed, frozen=True, kw_only=True):
    """The end of the ledger's chain."""

    kind = "head"


class Manifest(Signed, frozen=True, kw_only=True):
    """The SHA-256 of every other file in a bundle."""

    kind = "manifest"
    lot: str
    files: dict[str, str]


S = TypeVar("S", bound=Signed)


def countersign(content: Signed, signer: Signer) -> bytes:
    return seal(canonical(content), payload_type(type(content)), signer)


def open_signed(data: bytes, kind: type[S], trust: Trust | None, name: str, receipted_at: datetime | None = None) -> S:
    """With no `trust`, only the signature is checked, and not whose it is."""
    opened = open_envelope(data, payload_type(kind), name)
    try:
        content = msgspec.json.decode(opened.payload, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{name} holds no readable {kind.kind}: {error}.") from None
    if trust:
        trust.check(opened.chain, Role.RECEIPT, content.renewed_at or content.received_at, receipted_at)
    return content


def payload_type(kind: type[Signed]) -> str:
    return f"application/vnd.ecoaccel.{kind.kind}+json"
