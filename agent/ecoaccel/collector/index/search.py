"""The search for a serial, a UUID, a record's hash, or a list's tag or field, whole or in part."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sql

from ecoaccel.certificate.resale.label_code import serial_in_code
from ecoaccel.collector.index.labels import Labelled, labels_of
from ecoaccel.collector.store import views
from ecoaccel.collector.store.database import Connection, Row
from ecoaccel.collector.store.tables import aliases, certificates, devices, labels, listed, lots, servers
from ecoaccel.record.text import serial_key

MOST_FOUND = 40

_SHORTEST_HEX, _SHORTEST_WITHIN, _LONGEST_SCAN = 6, 5, 80

_MOST_LABELLED = 2000

Key = sql.ColumnElement[str]

# A processor, a DIMM or the like is known only as another name of the server that it was found in.
_IS_A_LISTED_PART = sql.and_(
    aliases.c.key == listed.c.key,
    aliases.c.server_id == servers.c.id,
    servers.c.lot_id == listed.c.lot_id,
    listed.c.kind.not_in(("gpu", "drive")),
)
_WAS_SEEN = sql.exists().where(devices.c.serial_key == listed.c.key, devices.c.lot_id == listed.c.lot_id) | (
    sql.exists().where(_IS_A_LISTED_PART)
)
_ITS_CERTIFICATES = sql.exists().where(certificates.c.server_id == servers.c.id)
_IS_ONLY_A_BENCH = sql.and_(
    _ITS_CERTIFICATES.where(certificates.c.is_loose),
    ~_ITS_CERTIFICATES.where(~certificates.c.is_loose),
    ~servers.c.expected,
)


class Tagged(NamedTuple):
    """What its lot's list says of a serial that was found."""

    serial: str
    lot_id: int
    lot: str
    said: Labelled


class Found(NamedTuple):
    """What a search found, each kind with its nearest matches first. No audit has seen those that are `listed`."""

    servers: Sequence[Row]
    devices: Sequence[Row]
    certificates: Sequence[Row]
    listed: Sequence[Row] = ()
    labelled: Sequence[Tagged] = ()


def search(connection: Connection, text: str) -> Found:
    by_name, by_label = _by_name(connection, text), _by_label(connection, _plain(text))
    found = by_name._replace(
        servers=_joined(by_name.servers, by_label.servers),
        devices=_joined(by_name.devices, by_label.devices),
        listed=_joined(by_name.listed, by_label.listed),
    )
    return found._replace(labelled=list(_labels_of(connection, found)))


def words_of(*texts: str | None) -> str:
    """Tags and fields as they are stored to be searched: each between spaces, so that a whole one can be told."""
    return f" {' '.join(_plain(text, len(text)) for text in texts if text)} "


def _joined(first: Sequence[Row], second: Sequence[Row]) -> list[Row]:
    return list({row.id: row for row in (*first, *second)}.values())


def _by_label(connection: Connection, part: str) -> Found:
    """Whatever has that in its tag or fields, the whole matches first."""
    query = sql.select(labels.c.lot_id, labels.c["keys"]).where(labels.c.words.contains(part))
    query = query.order_by(labels.c.words.contains(f" {part} ").desc(), labels.c.id).limit(MOST_FOUND)
    matches = connection.execute(query).all() if part else []
    places = [(lot_id, key) for lot_id, keys in matches for key in keys.split()][:_MOST_LABELLED]
    if not places:
        return Found([], [], [])

    def is_there(table: sql.Table, column: str) -> sql.ColumnElement[bool]:
        by_lot = ((lot_id, [key for its_lot, key in places if its_lot == lot_id]) for lot_id in dict(places))
        return sql.or_(*((table.c.lot_id == lot_id) & table.c[column].in_(keys) for lot_id, keys in by_lot))

    in_lot = lots.c.name.label("lot")
    with_such_a_part = sql.select(aliases.c.server_id).where(_IS_A_LISTED_PART, is_there(listed, "key"))
    is_meant = is_there(servers, "key") | is_there(servers, "chassis_key")
    hosts = sql.select(servers, in_lot).join(lots).where(is_meant | servers.c.id.in_(with_such_a_part.correlate(None)))
    unseen = sql.select(listed, in_lot).join(lots).where(is_there(listed, "key"), ~_WAS_SEEN)
    return Found(
        connection.execute(hosts.order_by(servers.c.id).limit(MOST_FOUND)).all(),
        views.device_rows(connection, is_there(devices, "serial_key"), most=MOST_FOUND),
        [],
        connection.execute(unseen.order_by(listed.c.id).limit(MOST_FOUND)).all(),
    )


def _labels_of(connection: Connection, found: Found) -> Iterator[Tagged]:
    named = [(row.lot_id, row.name, (row.key, row.chassis_key), None) for row in found.servers]
    named += [(row.lot_id, row.serial, (row.serial, None), row.server) for row in (*found.devices, *found.listed)]
    lot_rows = {lot_id: views.one(connection, lots, lot_id) for lot_id in {each[0] for each in named}}
    for lot_id, serial, keys, server in sorted(dict.fromkeys(named), key=lambda each: each[0]):
        said = labels_of(lot_rows[lot_id]).of(*keys, inside=[server])
        if said.tag or said.fields:
            yield Tagged(serial, lot_id, lot_rows[lot_id].name, said)


def _by_name(connection: Connection, text: str) -> Found:
    text = serial_in_code(text) or next(iter(re.findall(r"(?i)[0-9a-f]{64}", text)), text)
    part, key = _plain(text), serial_key(text)
    if not part:
        return Found([], [], [])

    def holds_it(column: Key) -> sql.ColumnElement[bool]:
        # Keys have lost their leading zeros.
        return column.contains(part) | column.startswith(key) if key and key != part else column.contains(part)

    found = _truly_holding(_by_serial(connection, holds_it, part), part)
    if re.fullmatch(rf"(gpu)?[0-9a-f]{{{_SHORTEST_HEX},}}", part) or part.startswith("gpu"):
        # Under a language's collation, PostgreSQL is several times slower to change case.
        lookup = devices.c.lookup if connection.dialect.name == "sqlite" else devices.c.lookup.collate("C")
        uuid = sql.func.replace(sql.func.lower(lookup), "-", "", type_=sql.Text)
        cards = sql.select(devices.c.id).where(uuid.like(f"card %{part}%"))
        numbers = set(connection.scalars(cards.limit(MOST_FOUND))) - {row.id for row in found.devices}
        hashes = sql.select(certificates.c.id).where(certificates.c.record_sha256.contains(part))
        found = found._replace(
            devices=[*found.devices, *views.device_rows(connection, devices.c.id.in_(numbers))],
            certificates=views.certificate_rows(connection, certificates.c.id.in_(hashes.limit(MOST_FOUND))),
        )
    if any(found):
        return found
    # A barcode often holds more than the serial: a prefix, a part number or a link.
    scan = part[-_LONGEST_SCAN:]
    pieces = {scan[start:end] for start in range(len(scan)) for end in range(start + _SHORTEST_WITHIN, len(scan) + 1)}
    return _by_serial(connection, lambda column: column.in_(pieces), part)


def _by_serial(connection: Connection, matches: Callable[[Key], sql.ColumnElement[bool]], part: str) -> Found:
    def nearest(query: sql.Select[int], column: Key, *also: sql.ColumnElement[bool]) -> list[int]:
        tiers = (column == serial_key(part), 0), (column.endswith(part), 1), (column.contains(part), 2)
        # SQLite tries the conditions in this order, and the first rules out nearly every row.
        query = query.where(matches(column), *also).order_by(sql.case(*tiers, else_=3), column)
        return list(connection.scalars(query.limit(MOST_FOUND)))

    def in_order(rows: Iterable[Row], numbers: list[int]) -> list[Row]:
        return sorted(rows, key=lambda row: numbers.index(row.id))

    hosts = nearest(sql.select(servers.c.id), servers.c.key, ~_IS_ONLY_A_BENCH)
    # An alias is stored only as its key, so its zeros cannot be told from those that were typed.
    is_sure = (
        aliases.c.key.contains(part) | (aliases.c.key == serial_key(part)) | ~aliases.c.key.startswith(serial_key(part))
    )
    by_alias = nearest(sql.select(servers.c.id).join(aliases), aliases.c.key, is_sure)
    parts = nearest(sql.select(devices.c.id), devices.c.serial_key)
    unseen = nearest(sql.select(listed.c.id), listed.c.key, ~_WAS_SEEN)
    in_lot = lots.c.name.label("lot")
    named = sql.select(servers, in_lot, servers.c.id.in_(by_alias).label("by_alias")).join(lots)
    return Found(
        in_order(connection.execute(named.where(servers.c.id.in_(hosts + by_alias))), hosts + by_alias),
        in_order(views.device_rows(connection, devices.c.id.in_(parts)), parts),
        [],
        in_order(connection.execute(sql.select(listed, in_lot).join(lots).where(listed.c.id.in_(unseen))), unseen),
    )


def _truly_holding(found: Found, part: str) -> Found:
    """Less those that only start as it does once its zeros are gone."""

    def holds_it(serial: str | None) -> bool:
        return part in _plain(serial or "") or serial_key(serial or "") == serial_key(part)

    return found._replace(
        servers=[row for row in found.servers if row.by_alias or holds_it(row.name) or holds_it(row.own_serial)],
        devices=[row for row in found.devices if holds_it(row.serial)],
        listed=[row for row in found.listed if holds_it(row.serial)],
    )


def _plain(text: str, limit: int = 200) -> str:
    return re.sub(r"[\W_]", "", text[:limit]).casefold()
