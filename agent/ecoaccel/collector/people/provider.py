"""Signing in at a company's identity provider, by OpenID Connect. Its groups decide each person's role."""

import contextlib
import re
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import httpx2
import sqlalchemy as sql
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from ecoaccel.collector.people import accounts
from ecoaccel.collector.refusal import Refused
from ecoaccel.collector.store.changes import note_change
from ecoaccel.collector.store.database import Connection, Database, Row
from ecoaccel.collector.store.tables import seconds_now, users
from ecoaccel.record.base import Value
from ecoaccel.record.text import printable

_TIMEOUT_S = 15
_AUTHOR = "the identity provider"
_GUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ENTRA = re.compile(r"https://(login\.microsoftonline\.(?:com|us))/([^/]+)(?:/v2\.0)?")


class Provider(Value, frozen=True, kw_only=True):
    """An identity provider. `groups` are those whose members get each role, as the claim `groups_claim` names them."""

    issuer: str
    client_id: str
    client_secret: str
    scopes: str = "openid profile email"
    groups_claim: str = "groups"
    groups: dict[str, tuple[str, ...]] = {}

    def role_for(self, claims: Mapping[str, Any]) -> str | None:
        """The highest that any of their groups gives."""
        claimed = claims.get(self.groups_claim)
        theirs = claimed if isinstance(claimed, list) else [claimed]
        given = (role for role in reversed(accounts.ROLES) if any(each in theirs for each in self.groups.get(role, ())))
        return next(given, None)


class Attempt(Value, frozen=True, kw_only=True):
    """What a browser holds between leaving for the provider and coming `back` to a page."""

    state: str
    nonce: str
    code_verifier: str
    back: str


async def begin(provider: Provider, return_url: str, back: str) -> tuple[str, Attempt]:
    """Returns where to send the browser."""
    with _explained():
        client = await _client(provider)
        asked = await client.create_authorization_url(return_url, nonce=secrets.token_urlsafe(20))
    return asked["url"], Attempt(
        state=asked["state"], nonce=asked["nonce"], code_verifier=asked["code_verifier"], back=back
    )


async def claims_for(provider: Provider, return_url: str, attempt: Attempt, code: str) -> Mapping[str, Any]:
    """Those of an ID token that the provider signed, for this client and this attempt."""
    with _explained():
        client = await _client(provider)
        token = await client.fetch_access_token(return_url, code=code, code_verifier=attempt.code_verifier)
        claims: Mapping[str, Any] | None = await client.parse_id_token(token, attempt.nonce)
        if claims and provider.groups_claim not in claims:
            # Some providers keep the token short, and give the groups only when asked.
            more = await client.userinfo(token=token | {"userinfo": claims})
            claims = {**more, **claims} if more.get("sub") == claims["sub"] else claims
    if not claims:
        raise Refused(502, "The identity provider gave no ID token. Its scopes must include openid.")
    return claims


def sign_in(database: Database, provider: Provider, claims: Mapping[str, Any]) -> str:
    """Returns the session's cookie. A person is known by the provider's id for them, and never by their name."""
    subject, role = printable(f"{claims['iss']} {claims['sub']}", 1000), provider.role_for(claims)
    with database.writing() as connection:
        user = connection.execute(sql.select(users).where(users.c.subject == subject)).first()
        if user and not user.password:
            raise Refused(403, "An administrator has shut you out of this collector.")
        if role:
            user_id = _with_role(connection, user, subject, role, claims)
            connection.execute(users.update().where(users.c.id == user_id).values(vouched_at=seconds_now()))
            return accounts.open_session(connection, user_id)
        if user:
            accounts.cut_off(connection, user.id)
    raise Refused(403, "You are in no group that this collector gives a role to. Ask its administrator.")


def _with_role(connection: Connection, user: Row | None, subject: str, role: str, claims: Mapping[str, Any]) -> int:
    if user is None:
        name = printable(str(claims.get("preferred_username") or claims.get("email") or claims["sub"]), 90)
        names = (name, *(f"{name} ({number})" for number in range(2, 100)))
        unused = next((each for each in names if not accounts.user_named(connection, each)), name)
        # The password is never told to anyone, and never taken. It only says that they are not shut out.
        user_id = accounts.add_user(connection, unused, role, secrets.token_hex(16))
    elif user.role == role:
        return int(user.id)
    else:
        user_id = user.id
    connection.execute(users.update().where(users.c.id == user_id).values(subject=subject, role=role))
    note_change(connection, ("person", user_id), _AUTHOR, f"Gave them the role of {role}.")
    return user_id


async def _client(provider: Provider) -> Any:
    """Tokens are checked against the issuer that discovery states, so that must be the one that was asked."""
    client = OAuth().register(
        "company",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": provider.scopes, "code_challenge_method": "S256", "timeout": _TIMEOUT_S},
    )
    stated = str((await client.load_server_metadata()).get("issuer") or "")
    if not _is_same_issuer(provider.issuer.rstrip("/"), stated.rstrip("/")):
        raise ValueError(f"it gives its issuer as {stated or 'nothing'}, which is not the one on the Site page")
    return client


def _is_same_issuer(typed: str, stated: str) -> bool:
    if not (entra := _ENTRA.fullmatch(typed.lower())):
        return typed == stated
    # Entra ID takes a tenant's domain for its id, and its first version issues tokens from another host.
    host, tenant = entra.groups()
    tenant_id = tenant if re.fullmatch(_GUID, tenant) else _GUID
    return bool(re.fullmatch(rf"https://({re.escape(host)}|sts\.windows\.net)/{tenant_id}(/v2\.0)?", stated))


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError, httpx2.HTTPError, ValueError, KeyError, RuntimeError) as error:
        cause = printable(str(error) or type(error).__name__, 200).rstrip(".")
        raise Refused(502, f"The identity provider could not be used: {cause}.") from None
