"""The collector's database."""

import hashlib
import secrets
import sqlite3
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import sqlalchemy as sql

from ecoaccel.certificate.verification import Intact
from ecoaccel.job.assets import Asset

_schema = sql.MetaData()
tokens = sql.Table(
    "tokens",
    _schema,
    sql.Column("sha256", sql.String(64), primary_key=True),
    sql.Column("lot", sql.String(200), nullable=False),
    sql.Column("job", sql.Text),
    sql.Column("assets", sql.LargeBinary),
    sql.Column("expires_at", sql.DateTime(timezone=True), nullable=False),
)
certificates = sql.Table(
    "certificates",
    _schema,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("record_sha256", sql.String(64), nullable=False, unique=True),
    sql.Column("lot", sql.String(200), nullable=False),
    sql.Column("server_serial", sql.String(200)),
    sql.Column("evidence", sql.String(16), nullable=False),
    sql.Column("verdict", sql.String(16), nullable=False),
    sql.Column("server_key", sql.String(200), index=True),
    sql.Column("bars_erase", sql.Boolean, nullable=False),
    sql.Column("envelope", sql.LargeBinary, nullable=False),
    sql.Column("pdf", sql.LargeBinary, nullable=False),
    sql.Column("receipt", sql.LargeBinary, nullable=False),
)


@dataclass(frozen=True)
class Stored:
    envelope: bytes
    pdf: bytes
    receipt: bytes


class Store:
    def __init__(self, folder: Path) -> None:
        url = sql.URL.create("sqlite", database=str(folder / "collector.db"))
        self._engine = sql.create_engine(url, connect_args={"timeout": 30})
        sql.event.listen(self._engine, "connect", _make_durable)
        _schema.create_all(self._engine)

    def new_token(
        self, lot: str, life: timedelta, job: str | None = None, assets: tuple[Asset, ...] | None = None
    ) -> str:
        """Only its hash is kept."""
        token = secrets.token_hex(20)
        with self._engine.begin() as database:
            database.execute(
                tokens.insert().values(
                    sha256=_hash(token),
                    lot=lot,
                    job=job,
                    assets=msgspec.json.encode(assets),
                    expires_at=datetime.now(UTC) + life,
                )
            )
        return token

    def lot_for(self, token: str) -> str | None:
        query = sql.select(tokens.c.lot).where(tokens.c.sha256 == _hash(token), tokens.c.expires_at > datetime.now(UTC))
        with self._engine.connect() as database:
            lot: str | None = database.scalar(query)
        return lot

    def job_for(self, token: str) -> tuple[str | None, tuple[Asset, ...] | None]:
        query = sql.select(tokens.c.job, tokens.c.assets).where(tokens.c.sha256 == _hash(token))
        with self._engine.connect() as database:
            job, assets = database.execute(query).one()
        return job, msgspec.json.decode(assets, type=tuple[Asset, ...] | None)

    def was_erased(self, lot: str, server: str) -> bool:
        with self._engine.connect() as database:
            return bool(database.scalar(sql.select(sql.exists().where(*_barring(lot, server)))))

    def was_certified(self, lot: str, server: str) -> bool:
        with self._engine.connect() as database:
            return bool(database.scalar(sql.select(sql.exists().where(*_barring(lot, server)[:2]))))

    def requeue(self, lot: str, server: str) -> bool:
        """Returns whether there was an erase to forget."""
        with self._engine.begin() as database:
            return bool(
                database.execute(certificates.update().where(*_barring(lot, server)).values(bars_erase=False)).rowcount
            )

    def keep(self, certificate: Intact, receipt: bytes) -> Stored:
        """Returns what is committed for this record, which is the first upload of it."""
        record = certificate.record
        row = certificates.insert().values(
            record_sha256=certificate.record_sha256,
            lot=record.job.lot,
            server_serial=record.host.serial,
            server_key=record.host.key and record.host.key.casefold(),
            bars_erase=record.evidence == "measured" and record.erasure.level is not None,
            evidence=record.evidence,
            verdict=record.verdict,
            envelope=certificate.envelope,
            pdf=certificate.pdf,
            receipt=receipt,
        )
        try:
            with self._engine.begin() as database:
                database.execute(row)
        except sql.exc.IntegrityError:
            pass  # A repeated upload.
        (stored,) = self.stored(certificates.c.record_sha256 == certificate.record_sha256)
        return stored

    def stored_for(self, lot: str) -> list[Stored]:
        return self.stored(certificates.c.lot == lot)

    def stored(self, *conditions: sql.ColumnElement[bool]) -> list[Stored]:
        query = sql.select(certificates.c.envelope, certificates.c.pdf, certificates.c.receipt).where(*conditions)
        with self._engine.connect() as database:
            return [Stored(*row) for row in database.execute(query.order_by(certificates.c.id))]


def _barring(lot: str, server: str) -> tuple[sql.ColumnElement[bool], ...]:
    return certificates.c.lot == lot, certificates.c.server_key == server.casefold(), certificates.c.bars_erase


def _make_durable(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
