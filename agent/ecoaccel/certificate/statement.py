"""The record as the predicate of an in-toto Statement."""

import hashlib

import msgspec
import rfc8785

from ecoaccel.errors import InputError
from ecoaccel.record.record import Record

PAYLOAD_TYPE = "application/vnd.in-toto+json"
PREDICATE_TYPE = "urn:ecoaccel:record:1"


class _Statement(msgspec.Struct, rename="camel"):
    predicate_type: str
    predicate: msgspec.Raw


def canonical(value: object) -> bytes:
    return rfc8785.dumps(msgspec.to_builtins(value))


def statement_of(record: Record) -> bytes:
    """The subject is the server: the digest of the record's `host`, in canonical JSON."""
    digest = hashlib.sha256(canonical(record.host)).hexdigest()
    return canonical(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"name": record.host.serial or "unidentified server", "digest": {"sha256": digest}}],
            "predicateType": PREDICATE_TYPE,
            "predicate": record,
        }
    )


def record_in(payload: bytes, name: str) -> Record:
    try:
        statement = msgspec.json.decode(payload, type=_Statement)
        if statement.predicate_type != PREDICATE_TYPE:
            raise InputError(f"{name} is an attestation of another kind: {statement.predicate_type[:80]!r}.")
        return msgspec.json.decode(statement.predicate, type=Record)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{name} holds no record that this version of EcoAccel can read: {error}.") from None
