"""The reconciliation of a lot: what became of each serial that the customer listed, or that was found."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ecoaccel.assess.assets import unconfirmed_among
from ecoaccel.job.assets import Asset, Kind
from ecoaccel.record.base import Value
from ecoaccel.record.text import serial_key
from ecoaccel.standing.cases import END_TEXTS, DriveCase, Fate
from ecoaccel.standing.events import ENDS, Seen
from ecoaccel.standing.lot_standing import LotStanding
from ecoaccel.standing.servers import ServerStanding
from ecoaccel.standing.summary import Sighting

# The best first.
FATES: tuple[Fate, ...] = ("reused", *ENDS, "missing", "open")

Names = Mapping[int | None, str]


class SerialFate(Value, frozen=True, kw_only=True):
    """What became of one serial, as its `end`. `reused` is cleared for reuse.

    `server` is where it was found, or else listed. It stands on the audit with the hash `record_sha256`, and an end
    that a person recorded is the ledger's `entry`.
    """

    serial: str | None
    kind: Kind
    server: str | None
    listed: bool = False
    end: Fate
    detail: str
    record_sha256: str | None = None
    entry: int | None = None


def reconcile_lot(standing: LotStanding, listed: Sequence[Asset], names: Names) -> list[SerialFate]:
    """The listed serials in their order, and then whatever else was found. `names` are the servers'."""
    found = [*_servers(standing, names), *_devices(standing, names)]
    # Where several share a serial, the worst of their fates is the serial's.
    by_key = {key: fate for keys, fate in sorted(found, key=lambda pair: FATES.index(pair[1].end)) for key in keys}
    for keys, fate in _without_a_case(standing, names):
        if keys.isdisjoint(by_key):
            found.append((keys, fate))
            by_key |= dict.fromkeys(keys, fate)
    glimpsed = {key: names.get(audit.server) for audit in standing.audits for key in audit.summary.serial_keys}
    assets = {serial_key(asset.serial): asset for asset in listed}
    parts = dict(_listed_parts(standing, assets, names))
    once_in = {key: names.get(audit.server) for audit in standing.audits for key in audit.summary.part_keys}

    def fate_of_listed(key: str, asset: Asset) -> SerialFate:
        if key in by_key:
            return replace(by_key[key], serial=asset.serial, listed=True)
        if key in parts:
            return parts[key]
        lost = SerialFate(
            serial=asset.serial, kind=asset.kind, server=asset.server, listed=True, end="missing", detail=""
        )
        if key in standing.seen_elsewhere:
            return replace(lost, end="open", detail="It was recorded as destroyed, and another lot has seen it since.")
        if key in once_in and asset.kind == "part":
            return replace(lost, detail=f"It was in {once_in[key]}, whose latest audit did not find it.")
        if key in glimpsed:
            return replace(lost, server=glimpsed[key], end="open", detail="It was seen, and was not examined.")
        if asset.kind != "server" and asset.server and serial_key(asset.server) not in glimpsed:
            return replace(lost, detail="Its server has not been audited.")
        return replace(lost, detail="No audit that counts has found it.")

    # A listed serial has one row, so a second device or machine that answers to it gets a row of its own.
    shown = {id(by_key[key]) for key in assets if key in by_key}
    unlisted = [fate for _, fate in found if id(fate) not in shown]
    unlisted.sort(key=lambda fate: (fate.kind != "server", fate.server or ""))
    return [*(fate_of_listed(*item) for item in assets.items()), *unlisted]


def fate_of_server(server: ServerStanding) -> tuple[Fate, str]:
    """With its detail."""
    if server.issues:
        return "open", server.issues[0].finding.message
    return (server.ending.end, END_TEXTS[server.ending.end]) if server.ending else ("reused", "It meets the lot's job.")


def _servers(standing: LotStanding, names: Names) -> Iterator[tuple[set[str], SerialFate]]:
    for number, server in standing.servers.items():
        name, latest, (end, detail) = names[number], server.latest, fate_of_server(server)
        fate = SerialFate(
            serial=name,
            kind="server",
            server=name,
            end=end,
            detail=detail,
            record_sha256=latest.record_sha256 if latest else None,
            entry=server.ending.moment.sequence if server.ending else None,
        )
        yield {serial_key(name), *(latest.summary.host_keys if latest else ())}, fate


def _devices(standing: LotStanding, names: Names) -> Iterator[tuple[set[str], SerialFate]]:
    for case in (*standing.cards, *standing.drives):
        device, elsewhere = case.seen.device, case.standing.erase_elsewhere if isinstance(case, DriveCase) else None
        fate = SerialFate(
            serial=device.serial,
            kind=kind_of(device),
            server=names.get(case.server),
            end=case.fate,
            detail=case.detail,
            record_sha256=(elsewhere or case.seen).audit.record_sha256,
            entry=case.ending.moment.sequence if case.ending else None,
        )
        yield device.serial_keys, fate


def _listed_parts(standing: LotStanding, assets: Mapping[str, Asset], names: Names) -> Iterator[tuple[str, SerialFate]]:
    """A processor, a DIMM and the like are not tested, and go wherever the server goes that they were last found in."""
    parts = {key: asset for key, asset in assets.items() if asset.kind == "part"}
    by_server = defaultdict(list)
    for key, asset in parts.items():
        by_server[serial_key(asset.server or "")].append(key)
    audits = {number: server.latest for number, server in standing.servers.items() if server.latest and parts}
    oldest_first = sorted(audits, key=lambda number: audits[number].moment.claimed)
    found_in = {key: number for number in oldest_first for key in audits[number].summary.part_keys if key in parts}

    def with_server(key: str, number: int, how: str) -> SerialFate:
        server = standing.servers[number]
        end = fate_of_server(server)[0]
        return SerialFate(
            serial=parts[key].serial,
            kind="part",
            server=names[number],
            listed=True,
            end=end,
            detail=f"{how} It goes with its server{', which is not done' if end == 'open' else ''}.",
            record_sha256=audits[number].record_sha256,
            entry=server.ending.moment.sequence if server.ending else None,
        )

    for key, number in found_in.items():
        yield key, with_server(key, number, "It was found, and is not tested.")
    for number, audit in audits.items():
        summary = audit.summary
        its_own = (key for host in summary.host_keys for key in by_server.get(host, ()))
        unfound = [parts[key] for key in its_own if key not in summary.serial_keys and key not in standing.unseen]
        for key in unconfirmed_among(unfound, summary.unnamed_parts) - found_in.keys():
            fate = with_server(key, number, "Its serial could not be read, so it was not compared.")
            if not summary.unnamed_parts and fate.end == "reused":
                fate = replace(fate, end="open", detail="Its server's audit lists no such parts. Audit it again.")
            yield key, fate


def _without_a_case(standing: LotStanding, names: Names) -> Iterator[tuple[set[str], SerialFate]]:
    """Those that came to an end unseen, and then those that only a certificate which does not count has seen."""
    for key, ended in standing.unseen.items():
        asset, said = ended.asset, {"detail": END_TEXTS[ended.end], "entry": ended.moment.sequence}
        fate = SerialFate(serial=asset.serial, kind=asset.kind, server=asset.server, end=ended.end, detail="")
        yield {key}, replace(fate, **said)
    for audit in reversed(standing.uncounted):
        for device in audit.summary.sightings:
            if device.serial and Seen(audit, device).place not in standing.cases:
                where, why = names.get(audit.server), why_not_counted(audit.cause)
                fate = SerialFate(serial=device.serial, kind=kind_of(device), server=where, end="open", detail=why)
                yield device.serial_keys, fate


def kind_of(device: Sighting) -> Kind:
    return "gpu" if device.kind == "card" else "drive"


def why_not_counted(cause: str | None) -> str:
    return f"The audit that saw it does not count: {(cause or 'it may be forged').rpartition('not trusted: ')[2]}."
