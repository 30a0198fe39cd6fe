"""What has happened since a paper was signed. A paper stays genuine when it is no longer true."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sql

from ecoaccel.certificate.papers import Destruction, LotReport, Paper
from ecoaccel.certificate.receipt import Manifest
from ecoaccel.certificate.resale.splitting import device_record_id
from ecoaccel.collector.lots.overview import Overview, place_of
from ecoaccel.collector.lots.registry import lot_named, lot_numbered
from ecoaccel.collector.store import views
from ecoaccel.collector.store.changes import changes_to
from ecoaccel.collector.store.database import Connection, Row
from ecoaccel.collector.store.tables import certificates, devices, ledger
from ecoaccel.record.record import Record
from ecoaccel.record.wording import kilograms
from ecoaccel.standing.cases import CardCase, Case
from ecoaccel.standing.serials import fate_of_server


class News(NamedTuple):
    """Something that supersedes a paper, and when the latest of it came."""

    at: int
    text: str


def stored_behind(connection: Connection, record: Record, own_sha256: str) -> tuple[Row | None, list[Row]]:
    """The server's certificate that it is, or was split from, and the rows of the devices that it is about."""
    sha256 = record.parent.record_sha256 if record.parent else own_sha256
    stored = connection.execute(sql.select(certificates).where(certificates.c.record_sha256 == sha256)).first()
    rows = views.device_rows(connection, devices.c.certificate_id == stored.id) if stored else []
    return stored, [
        row for row in rows if not record.parent or device_record_id(sha256, (row.kind, row.position)) == record.id
    ]


def news_since_certificate(connection: Connection, record: Record, own_sha256: str) -> Iterator[News]:
    """It names no lot, server or person, as its reader may be a buyer."""
    stored, rows = stored_behind(connection, record, own_sha256)
    if stored is None:
        return
    standing = Overview(connection, lot_numbered(connection, stored.lot_id), [stored.server_id]).standing
    for row in rows:
        if (case := standing.cases.get(place_of(row))) and (text := _news_of(case, row, record)):
            yield News(case.changed_at, f"{row.serial or row.slot}: {text}")
    server = None if record.is_of_one_device else standing.servers.get(stored.server_id)
    if server and server.ending:
        yield News(server.ending.moment.claimed, f"The server: {fate_of_server(server)[1]}")
    elif (
        server
        and server.latest
        and server.latest.moment.claimed >= stored.finished_at
        and server.latest.id != stored.id
    ):
        yield News(server.latest.moment.claimed, f"The server has a later audit. {fate_of_server(server)[1]}")


def _news_of(case: Case, device: Row, record: Record) -> str | None:
    places = [seen.place for seen in case.sightings]
    has_later_basis = places.index(case.seen.place) > places.index(place_of(device))
    if has_later_basis:
        return f"It has a later audit. {case.detail}"
    if device.verdict != "pass":
        return case.detail if case.ending else None
    if isinstance(case, CardCase) and case.higher_counts:
        stated = record.accelerators[0 if record.parent else device.position]
        if stated.health.grade != case.grade:
            return case.detail
    # A later check changes nothing about the erase that a drive stands on.
    return case.objection_to_paper(case.seen.place)


def news_since_paper(connection: Connection, paper: Paper | Manifest) -> Iterator[News]:
    """Nothing is said of a lot that this connection may not see."""
    if (lot_id := lot_named(connection, paper.lot)) is None:
        return
    entered = sql.select(sql.func.max(ledger.c.at)).where(ledger.c.lot_id == lot_id, ledger.c.sequence > paper.sequence)
    last_entry = connection.scalar(entered)
    if isinstance(paper, Manifest):
        yield from [News(last_entry, "The lot has had certificates or decisions since.")] * bool(last_entry)
        return
    changed = [row.at for row in changes_to(connection, [("job", lot_id), ("assets", lot_id), ("tokens", lot_id)])]
    at = max([last_entry or 0, int(paper.received_at.timestamp()), *changed])
    overview = Overview(connection, lot_numbered(connection, lot_id))
    if isinstance(paper, Destruction):
        standing = {each.entry for each in overview.serials if each.end == "destroyed"}
        for drive in (drive for drive in paper.drives if drive.decision.sequence not in standing):
            yield News(at, f"{drive.decision.serial}: its destruction was taken back, or it has been seen since.")
    elif isinstance(paper, LotReport):
        yield from (News(at, text) for text in _differences(paper, overview))


def _differences(report: LotReport, overview: Overview) -> Iterator[str]:
    then, present = ({(each.serial, each.end) for each in serials} for serials in (report.serials, overview.serials))
    was = dict(then - present)
    for each in overview.serials:
        if (each.serial, each.end) not in then:
            before = was.pop(each.serial, "not in the lot").replace("_", " ")
            yield f"{each.serial or 'A device'} was {before}, and is {each.end.replace('_', ' ')}. {each.detail}"
    yield from (f"{serial or 'A device'} is no longer in the lot." for serial in was)
    if (net := overview.totals.carbon.net_kg) != report.carbon.net_kg:
        yield f"The net carbon is now {kilograms(net)}."
