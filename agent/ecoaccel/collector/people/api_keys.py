"""Keys for the API. Each belongs to a person, and reads what they may. Some may also create lots."""

import sqlalchemy as sql

from ecoaccel.collector.refusal import Refused
from ecoaccel.collector.store.database import Connection, Row
from ecoaccel.collector.store.ledger import sha256
from ecoaccel.collector.store.tables import api_keys, seconds_now, users
from ecoaccel.record.text import printable

# An identity provider does not say when someone leaves. It only stops letting them sign in.
_VOUCHED_DAYS = 30


def add_key(connection: Connection, user_id: int, label: str, key: str, may_create: bool = False) -> None:
    """Only its hash is kept."""
    if not (label := printable(label, 200)):
        raise Refused(400, "Say what the key is for.")
    connection.execute(
        api_keys.insert().values(
            user_id=user_id, label=label, sha256=sha256(key.encode()), revoked=False, may_create=may_create
        )
    )


def revoke_key(connection: Connection, key: Row) -> None:
    if key.revoked:
        raise Refused(409, f"The key {key.label} was already revoked.")
    connection.execute(api_keys.update().where(api_keys.c.id == key.id).values(revoked=True))


def renew_key(connection: Connection, key: Row) -> None:
    if key.revoked or not key.is_suspended:
        raise Refused(409, f"The key {key.label} is not waiting to be renewed.")
    connection.execute(api_keys.update().where(api_keys.c.id == key.id).values(is_suspended=False))


def keys_of(connection: Connection, user_id: int) -> list[Row]:
    return list(connection.execute(sql.select(api_keys).where(api_keys.c.user_id == user_id).order_by(api_keys.c.id)))


def owner_of(connection: Connection, key: str) -> Row:
    """The person's id, name and role, with the key's `key_id`, `used_at` and `may_create`."""
    of_the_key = api_keys.c.id.label("key_id"), *api_keys.c["used_at", "is_suspended", "may_create"]
    query = sql.select(*users.c["id", "name", "role", "subject", "vouched_at"], *of_the_key)
    is_good = api_keys.c.sha256 == sha256(key.encode()), ~api_keys.c.revoked
    if (owner := connection.execute(query.join(api_keys).where(*is_good)).first()) is None:
        raise Refused(401, "The API key is unknown or revoked.")
    if owner.is_suspended:
        raise Refused(401, "A backup was restored, so the API key must be renewed on its owner's Account page.")
    if owner.subject and (owner.vouched_at or 0) < seconds_now() - _VOUCHED_DAYS * 86400:
        raise Refused(
            401, f"The API key's owner has not signed in for {_VOUCHED_DAYS} days. It works once they sign in."
        )
    return owner
