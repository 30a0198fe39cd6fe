"""Which servers may stand otherwise than they did at some earlier time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import sqlalchemy as sql

from ecoaccel.collector.lots.standing import DEVICE_NAMES, LOT_WIDE
from ecoaccel.collector.store.database import Connection
from ecoaccel.collector.store.restriction import EVERY_LOT
from ecoaccel.collector.store.tables import certificates, changes, devices, head, ledger, lots, revocations, servers
from ecoaccel.record.base import Value

_AT_A_TIME = 500
# Past this, it is quicker to work the whole lot out again.
_MOST_SERVERS = 200

_LAST_IDS = (sql.select(sql.func.coalesce(sql.func.max(each.c.id), 0)) for each in (changes, revocations))
_NOW = sql.select(head.c.sequence, *(last.scalar_subquery() for last in _LAST_IDS))


class Mark(Value, frozen=True):
    """How far the ledger, the log of changes and the revocations have got. Nothing else moves a standing."""

    entry: int
    change: int
    revocation: int

    def is_before(self, other: "Mark") -> bool:
        return self.entry < other.entry or self.change < other.change or self.revocation < other.revocation


def mark_now(connection: Connection) -> Mark:
    return Mark(*connection.execute(_NOW).one())


def touched_since(connection: Connection, then: Mark, now: Mark) -> dict[int, set[int] | None]:
    """By lot: its servers, with every other that shares a device with one of them, or None for the whole lot."""
    entries = sql.select(ledger.c.lot_id, ledger.c.action, certificates.c.server_id).outerjoin(
        certificates, certificates.c.id == ledger.c.certificate_id
    )
    fresh = connection.execute(entries.where(ledger.c.sequence > then.entry), execution_options=EVERY_LOT).all()
    if now.revocation != then.revocation or any(entry.action == "filed" for entry in fresh):
        return dict.fromkeys(connection.scalars(sql.select(lots.c.id), execution_options=EVERY_LOT))

    changed = defaultdict(set)
    for subject in connection.scalars(sql.select(changes.c.subject).where(changes.c.id > then.change)):
        kind, number = subject.split()
        changed[kind].add(int(number))
    whole = {entry.lot_id for entry in fresh if entry.server_id is None or entry.action in LOT_WIDE}
    whole |= _with_an_end_in_doubt(connection, then)
    by_lot = defaultdict(set)
    sharing = _with_all_that_share(
        connection, {entry.server_id for entry in fresh if entry.server_id} | changed["server"]
    )
    for part in _parts(sorted(sharing)):
        placed = sql.select(servers.c.lot_id, servers.c.id).where(servers.c.id.in_(part))
        for lot_id, server_id in connection.execute(placed, execution_options=EVERY_LOT):
            by_lot[lot_id].add(server_id)
    touched = {lot_id: few if len(few) <= _MOST_SERVERS else None for lot_id, few in by_lot.items()}
    return touched | dict.fromkeys(whole | changed["job"] | changed["assets"])


def _with_an_end_in_doubt(connection: Connection, then: Mark) -> set[int]:
    """The lots that have given an end to an unaudited serial, which a certificate with news has seen."""
    news, ends = ledger.alias(), ledger.alias()
    seen = sql.select(devices.c.serial_key).join(news, news.c.certificate_id == devices.c.certificate_id)
    ended = sql.select(ends.c.lot_id).where(ends.c.serial.in_(seen.where(news.c.sequence > then.entry)))
    return set(connection.scalars(ended, execution_options=EVERY_LOT))


def _with_all_that_share(connection: Connection, server_ids: set[int]) -> set[int]:
    ours, theirs = devices.alias(), devices.alias()
    found, pending = set(server_ids), sorted(server_ids)
    while pending:
        sharing: set[int] = set()
        for part in _parts(pending):
            by_name = (
                sql.select(theirs.c.server_id)
                .join(ours, ours.c[name] == theirs.c[name])
                .where(ours.c.server_id.in_(part))
                for name in DEVICE_NAMES
            )
            sharing.update(connection.scalars(sql.union(*by_name), execution_options=EVERY_LOT))
        pending = sorted(sharing - found)
        found |= sharing
    return found


def _parts(numbers: Sequence[int]) -> Iterator[Sequence[int]]:
    return (numbers[start : start + _AT_A_TIME] for start in range(0, len(numbers), _AT_A_TIME))
