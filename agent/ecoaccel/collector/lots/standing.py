"""A lot's standing: its events, read from the database and folded."""

import functools
from collections.abc import Collection, Iterator, Sequence

import sqlalchemy as sql

from ecoaccel.assess.recompute import recompute
from ecoaccel.assess.regrading import regraded
from ecoaccel.certificate.receipt import ANSWERS, Decision, open_signed
from ecoaccel.certificate.verification import open_certificate
from ecoaccel.collector.index.indexing import summary_in
from ecoaccel.collector.lots.counting import is_believed_by
from ecoaccel.collector.lots.registry import requirement_of, server_named
from ecoaccel.collector.refusal import Refused
from ecoaccel.collector.store.changes import note_change
from ecoaccel.collector.store.database import Connection, Row
from ecoaccel.collector.store.ledger import RECEIPT
from ecoaccel.collector.store.restriction import EVERY_LOT
from ecoaccel.collector.store.tables import certificates, devices, head, ledger, requeues, seconds_now, servers
from ecoaccel.collector.store.views import files_of
from ecoaccel.policy import Policy
from ecoaccel.record.resale import HigherCount
from ecoaccel.record.text import printable
from ecoaccel.standing.chronology import Moment
from ecoaccel.standing.events import Answered, Audit, Decided, Ended, Event, Place, Requeued, Seen
from ecoaccel.standing.lot import standing_of
from ecoaccel.standing.lot_standing import LotStanding
from ecoaccel.standing.summary import Sighting, sighting_of_card

# A decision on one drive that bears on every server of its lot.
LOT_WIDE = ("recheck_failed", "explained")
# The columns by which two rows may be of one device.
DEVICE_NAMES = ("lookup", "serial_key", "wwn")

_OF_A_CERTIFICATE = ("id", "record_sha256", "lot_id", "server_id", "summary", "only_bad_news", "cause")
_OF_ITS_ARRIVAL = ("finished_at", "latest_at", "was_uploaded", "tpm", "attestation")


def standing_in(
    connection: Connection, lot: Row, server_ids: Collection[int] | None = None, policy: Policy | None = None
) -> LotStanding:
    """With `server_ids`, it is complete only for those servers and the devices that were ever in them."""
    wanted = _bearing_on(lot, server_ids)
    entries = _entries(connection, lot, wanted)
    believed = sql.select(*certificates.c[*_OF_A_CERTIFICATE, *_OF_ITS_ARRIVAL]).where(is_believed_by(lot))
    rows = connection.execute(believed.where(certificates.c.id.in_(wanted)), execution_options=EVERY_LOT).all()
    arrivals = {entry.certificate_id: entry.sequence for entry in entries if entry.action == RECEIPT}
    audits = {row.id: _audit(row, arrivals.get(row.id, 0)) for row in rows}

    events: list[Event] = [*audits.values(), *_decisions(entries, audits), *_ends(connection, lot, entries)]
    again = sql.select(*requeues.c["sequence", "at", "server_id"]).join(servers).where(servers.c.lot_id == lot.id)
    events += (Requeued(Moment(row.sequence, row.at, row.at), row.server_id) for row in connection.execute(again))
    answered = _answers(entries, {row.record_sha256: row.id for row in rows})
    regrade = functools.partial(_regraded, connection)
    return standing_of(events, lot.id, requirement_of(connection, lot), answered, policy, regrade)


def _entries(connection: Connection, lot: Row, wanted: sql.CompoundSelect[int]) -> list[Row]:
    """Of these certificates, and the lot's that are about none, less those that were retracted."""
    # The columns say all that matters of the rest.
    must_be_read = ledger.c.action.in_((*ANSWERS, "retracted")) | ledger.c.serial.is_not(None)
    signed = sql.case((must_be_read, ledger.c.signed)).label("signed")
    query = sql.select(*ledger.c["sequence", "certificate_id", "action", "at"], *devices.c["kind", "position"], signed)
    query = query.outerjoin(devices, devices.c.id == ledger.c.device_id)
    found: list[Row] = []
    for which in (ledger.c.certificate_id.in_(wanted), _is_of_a_serial_in(lot)):
        found += connection.execute(query.where(which), execution_options=EVERY_LOT)
    retracted = {_opened(entry).corrects for entry in found if entry.action == "retracted"}
    return [entry for entry in found if entry.action != "retracted" and entry.sequence not in retracted]


def is_erased(connection: Connection, lot: Row, server_id: int) -> bool:
    server = standing_in(connection, lot, [server_id]).servers.get(server_id)
    return bool(server and server.is_erased)


def requeue(connection: Connection, lot: Row, name: str, person: str) -> None:
    server = server_named(connection, lot.id, name)
    if server is None or not is_erased(connection, lot, server.id):
        raise Refused(409, f"{printable(name)} is not marked as erased in this lot, so its next boot may erase it.")
    row = {"server_id": server.id, "sequence": connection.scalar(sql.select(head.c.sequence)), "at": seconds_now()}
    connection.execute(requeues.insert(), row)
    # If it was booted since and switched off, it has not fallen silent.
    connection.execute(servers.update().where(servers.c.id == server.id).values(working_at=None, progress=None))
    note_change(connection, ("server", server.id), person, f"Requeued {server.name}, so that it may be erased again.")


def _bearing_on(lot: Row, server_ids: Collection[int] | None) -> sql.CompoundSelect[int]:
    ended = sql.select(ledger.c.serial).where(_is_of_a_serial_in(lot))
    seen_after_all = sql.select(devices.c.certificate_id).where(devices.c.serial_key.in_(ended))
    if server_ids is None:
        return _with_related("lot_id", [lot.id], seen_after_all)
    lot_wide = sql.select(ledger.c.certificate_id).where(ledger.c.lot_id == lot.id, ledger.c.action.in_(LOT_WIDE))
    return _with_related("server_id", server_ids, lot_wide, seen_after_all)


def _is_of_a_serial_in(lot: Row) -> sql.ColumnElement[bool]:
    return sql.and_(ledger.c.serial > "", ledger.c.lot_id == lot.id)


def _with_related(column: str, values: Collection[int], *more: sql.Select[int]) -> sql.CompoundSelect[int]:
    """The certificates of these lots or servers, and each other that has a device which may be one of theirs.

    A device that gave no name, or only one of its names, is known by its other audits in the same server.
    """
    ours, theirs = devices.alias(), devices.alias()
    other_servers = (
        sql.select(theirs.c.server_id)
        .join(ours, ours.c[name] == theirs.c[name])
        .where(ours.c[column].in_(values), theirs.c[column].not_in(values))
        for name in DEVICE_NAMES
    )
    return sql.union(
        sql.select(certificates.c.id).where(certificates.c[column].in_(values)),
        sql.select(certificates.c.id).where(certificates.c.server_id.in_(sql.union(*other_servers))),
        *more,
    )


def _regraded(connection: Connection, card: Seen, higher: tuple[HigherCount, ...]) -> Sighting:
    envelope = files_of(connection, card.audit.id).envelope
    record = recompute(open_certificate(envelope, "A stored envelope").record).record
    return sighting_of_card(regraded(record, card.device.position, higher), card.device.position)


def _opened(entry: Row) -> Decision:
    return open_signed(entry.signed, Decision, None, "A decision")


def _ends(connection: Connection, lot: Row, entries: Sequence[Row]) -> Iterator[Ended]:
    for entry in (entry for entry in entries if entry.certificate_id is None):
        if asset := _opened(entry).asset:
            server = server_named(connection, lot.id, asset.serial) if asset.kind == "server" else None
            yield Ended(entry.action, Moment(entry.sequence, entry.at, entry.at), asset, server.id if server else None)


def _audit(row: Row, sequence: int) -> Audit:
    summary = summary_in(row)
    moment = Moment(sequence, row.finished_at, row.latest_at, summary.clock, row.was_uploaded)
    origin = {"tpm": row.tpm or None, "is_attested": row.attestation == "attested"}
    origin |= {"record_sha256": row.record_sha256, "cause": row.cause}
    return Audit.made_on(row.server_id, row.id, moment, row.lot_id, summary, counts=not row.only_bad_news, **origin)


def _decisions(entries: Sequence[Row], audits: dict[int, Audit]) -> Iterator[Decided]:
    for entry in entries:
        if entry.action != RECEIPT and not entry.signed and (audit := audits.get(entry.certificate_id)):
            named = (
                each for each in audit.summary.sightings if (each.kind, each.position) == (entry.kind, entry.position)
            )
            yield Decided(entry.action, Moment(entry.sequence, entry.at or 0, entry.at or 0), audit, next(named, None))


def _answers(entries: Sequence[Row], by_hash: dict[str, int]) -> Iterator[Answered]:
    for entry in (entry for entry in entries if entry.action in ANSWERS):
        decision = _opened(entry)
        asked = decision.question
        if not asked or asked.other_record_sha256 not in by_hash:
            continue
        own, other = entry.certificate_id, by_hash[asked.other_record_sha256]
        about: frozenset[Place | int] = frozenset((own, other))
        if asked.positions:
            about = frozenset(((own, entry.kind, asked.positions[0]), (other, entry.kind, asked.positions[1])))
        yield Answered(asked.kind, about, decision.action == "confirmed", entry.sequence)
