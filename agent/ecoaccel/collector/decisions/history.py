"""What has happened to a server or a device, and what has changed since a form was opened."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sql

from ecoaccel.certificate.receipt import Action, Decision, open_signed
from ecoaccel.collector.refusal import Refused
from ecoaccel.collector.store.changes import Subject, changes_to
from ecoaccel.collector.store.database import Connection
from ecoaccel.collector.store.ledger import RECEIPT
from ecoaccel.collector.store.tables import certificates, changes, head, ledger, servers
from ecoaccel.record.base import QuestionKind

_DECISIONS: dict[Action, str] = {
    "accepted": "Accepted the sanitization of {server}.",
    "rejected": "Rejected the sanitization of {server}.",
    "power_removed": "Recorded that {server} was unplugged.",
    "destroyed": "Recorded the destruction of {device}.",
    "recycled": "Recorded that {device} went for recycling.",
    "returned": "Recorded the return of {device} to the customer.",
    "never_received": "Recorded that {device} was never received.",
    "retracted": "Took back the end that was recorded for {device}.",
    "explained": "Recorded why data was left on {device}.",
    "sampled": "Drew {device} for a re-check.",
    "recheck_passed": "Re-checked {device}, and found no data.",
    "recheck_failed": "Re-checked {device}, and found data.",
    "reset": "Reset the BMC of {server}.",
    "failure_lifted": "Lifted the failure of {device}.",
    "filed": "Filed the certificate of {server} under this lot.",
    "vouched": "Vouched that a held certificate is truly of {server}.",
    "adopted": "Adopted a self-signed certificate of {server}, as their own word.",
    "disowned": "Said that a held certificate is not of {server}.",
}
# By the kind of question, and whether the answer is yes.
_ANSWERS: dict[tuple[QuestionKind, bool], str] = {
    ("identity", True): "Said that {device} is the device that another audit saw.",
    ("identity", False): "Said that {device} is not the device that another audit saw.",
    ("order", True): "Said that the better of two audits of {server} came later.",
    ("order", False): "Said that the better of two audits of {server} came first.",
    ("other_lot", True): "Accepted another lot's erase of {device}.",
    ("other_lot", False): "Refused another lot's erase of {device}.",
}


class Happening(NamedTuple):
    """A line of a history."""

    at: int
    person: str
    text: str


class Stamp(NamedTuple):
    """How far the log of changes and the ledger had got when a page was made."""

    change: int = 0
    entry: int = 0


class Stale(Refused):
    """The refusal of a form that was opened before these things happened."""

    def __init__(self, since: Sequence[Happening]) -> None:
        super().__init__(409, "Nothing was saved, as this changed after you opened the page. Check it, and try again.")
        self.since = since


def stamp_now(connection: Connection) -> Stamp:
    last_change = sql.select(sql.func.coalesce(sql.func.max(changes.c.id), 0)).scalar_subquery()
    return Stamp(*connection.execute(sql.select(last_change, head.c.sequence)).one())


def refuse_if_stale(
    connection: Connection, stamp: Stamp, subjects: Sequence[Subject], server_ids: Sequence[int] = ()
) -> None:
    """Whatever was received or decided for one of these servers counts as a change to it."""
    subjects = [*subjects, *(("server", number) for number in server_ids)]
    since = changes_made(connection, subjects, stamp.change)
    since += entries(connection, certificates.c.server_id.in_(server_ids), ledger.c.sequence > stamp.entry)
    if since:
        raise Stale(in_order(since))


def changes_made(connection: Connection, subjects: Sequence[Subject], after: int = 0) -> list[Happening]:
    return [Happening(row.at, row.person, row.text) for row in changes_to(connection, subjects, after)]


def entries(connection: Connection, *conditions: sql.ColumnElement[bool]) -> list[Happening]:
    """The ledger's, in its order."""
    query = sql.select(*ledger.c["at", "action", "signed"], certificates.c.verdict, servers.c.name)
    query = query.outerjoin(certificates, certificates.c.id == ledger.c.certificate_id)
    query = query.outerjoin(servers, servers.c.id == certificates.c.server_id)
    found = []
    for row in connection.execute(query.where(*conditions).order_by(ledger.c.sequence)):
        if row.action == RECEIPT:
            found.append(Happening(row.at or 0, "", f"A certificate of {row.name} arrived. It says: {row.verdict}."))
        else:
            decision = open_signed(row.signed, Decision, None, "A decision")
            found.append(Happening(row.at or 0, decision.person, _told(decision, row.name)))
    return found


def in_order(happenings: Iterable[Happening]) -> list[Happening]:
    return sorted(happenings, key=lambda each: each.at)


def _told(decision: Decision, server: str) -> str:
    facts: dict[str, object] = {"Tool" if decision.action.startswith("recheck") else "Note": decision.note}
    if how := decision.destroying:
        facts |= {"Method": how.method, "Day": how.day, "Done by": how.done_by, "Witness": how.witness}
    details = (f" {label}: {str(fact).rstrip('.')}." for label, fact in facts.items() if fact)
    asked = decision.question
    words = _ANSWERS[asked.kind, decision.action == "confirmed"] if asked else _DECISIONS[decision.action]
    return words.format(server=server, device=decision.serial) + "".join(details)
