"""The collector's tables. Times are seconds since 1970. A change here needs a migration."""

import secrets
import time
from typing import Any

import sqlalchemy as sql

schema = sql.MetaData()


def seconds_now() -> int:
    return int(time.time())


def _table(name: str, *parts: Any) -> sql.Table:
    return sql.Table(name, schema, sql.Column("id", sql.Integer, primary_key=True), *parts)


def _needs(name: str, kind: Any, **options: Any) -> sql.Column[Any]:
    return sql.Column(name, kind, nullable=False, **options)


def _of(table: str, nullable: bool = False) -> sql.Column[Any]:
    return sql.Column(f"{table[:-1]}_id", sql.Integer, sql.ForeignKey(f"{table}.id"), nullable=nullable, index=True)


def _is_suspended() -> sql.Column[Any]:
    """A restore sets it, as the secret may have been revoked since the backup."""
    return _needs("is_suspended", sql.Boolean, server_default=sql.false())


Text, Time = sql.Text, sql.BigInteger

# A person with no `password` is shut out. One with a `subject` signs in at the identity provider, which calls them so.
# `totp_step` is that of the last code that they used.
users = _table(
    "users",
    _needs("name", Text, unique=True),
    _needs("role", Text),
    sql.Column("password", Text),
    sql.Column("subject", Text, index=True, unique=True),
    sql.Column("vouched_at", Time),
    sql.Column("totp_secret", Text),
    sql.Column("totp_step", Time),
)
sessions = _table(
    "sessions", _of("users"), _needs("sha256", Text, unique=True), _needs("csrf", Text), _needs("expires_at", Time)
)
sign_ins = _table("sign_ins", _needs("who", Text, index=True), _needs("at", Time))

api_keys = _table(
    "api_keys",
    _of("users"),
    _needs("label", Text),
    _needs("sha256", Text, unique=True),
    _needs("revoked", sql.Boolean),
    sql.Column("used_at", Time),
    _is_suspended(),
    _needs("may_create", sql.Boolean, server_default=sql.false()),
)
# What an administrator has set for the whole site, each as JSON.
settings = _table("settings", _needs("name", Text, unique=True), _needs("value", sql.LargeBinary))
# A message for the webhook. It has no `next_at` once it was delivered, or given up.
messages = _table(
    "messages",
    _needs("message_id", Text),
    _needs("body", sql.LargeBinary),
    _needs("attempts", sql.Integer),
    sql.Column("next_at", Time, index=True),
    sql.Column("outcome", Text),
    _needs("at", Time),
)
# A form that has been acted on, and its answer. That may end in so many `digits` of a secret, which is not kept.
submissions = _table(
    "submissions",
    _needs("sha256", Text, unique=True),
    *(_needs(name, Text) for name in ("path", "notice", "preamble")),
    _needs("digits", sql.Integer),
    _needs("at", Time, index=True),
)
# What people have changed outside the ledger. A `subject` is a word and a number, such as "job 3".
changes = _table(
    "changes",
    _needs("subject", Text, index=True),
    _needs("person", Text),
    _needs("text", Text),
    _needs("allows_erase", sql.Boolean),
    _needs("at", Time),
)

# `uid` is the lot's id in jobs and certificates. No other lot has it, on any collector.
# One that `lacks_labels` has a list that was saved before tags and fields were kept.
lots = _table(
    "lots",
    sql.Column("uid", Text, default=lambda: secrets.token_hex(16), index=True, unique=True),
    _needs("name", Text, unique=True),
    sql.Column("job", Text),
    sql.Column("assets", sql.LargeBinary),
    _needs("state", Text, server_default="open"),
    _needs("is_practice", sql.Boolean, server_default=sql.false()),
    _needs("lacks_labels", sql.Boolean, server_default=sql.false()),
)
former_names = _table("former_names", _of("lots"), _needs("name", Text, unique=True))
# The lots that each customer may see.
shares = _table("shares", _of("users"), _of("lots"))
# An asset list as it was brought. Until it `is_saved`, it is only being previewed.
asset_files = _table(
    "asset_files",
    _of("lots"),
    _needs("name", Text),
    _needs("content", sql.LargeBinary),
    _needs("is_saved", sql.Boolean),
    _needs("at", Time),
)
# A row for each serial on a lot's asset list, to search by.
listed = _table(
    "listed",
    _of("lots"),
    _needs("key", Text, index=True),
    _needs("serial", Text),
    _needs("kind", Text),
    sql.Column("server", Text),
)
# A list's tags and fields, to search by. `words` are each one's letters and digits, and `keys` are whose they are.
labels = _table("labels", _of("lots"), _needs("keys", Text), _needs("words", Text))
# The feed of changes. A revision is an item of the read API, as compressed JSON, or has no `content` once the item
# has left the lot or has a later revision. `reached` says how far things had got when the lot was last revised.
feeds = _table("feeds", _of("lots"), _needs("reached", sql.LargeBinary))
revisions = _table(
    "revisions",
    _of("lots"),
    _needs("token", Text, unique=True),
    _needs("kind", Text),
    _needs("number", sql.Integer),
    _needs("is_latest", sql.Boolean),
    sql.Column("content", sql.LargeBinary),
    sql.Index("ix_revisions_item", "kind", "number"),
)
# `lot_name` is the name that the lot had when the token was made, if it has been renamed since.
# One with no `made_at` is older than the `token_id` of other tables, so what it was used for is not known.
tokens = _table(
    "tokens",
    _of("lots"),
    _needs("sha256", Text, unique=True),
    _needs("expires_at", Time),
    _needs("revoked", sql.Boolean),
    sql.Column("label", Text),
    sql.Column("lot_name", Text),
    sql.Column("used_at", Time),
    sql.Column("made_at", Time),
    sql.Column("stolen_since", Time),
    _is_suspended(),
)
# `token_sha256` is empty for a stick that holds no token, and null where that is not known.
sticks = _table(
    "sticks",
    _needs("fingerprint", Text, unique=True),
    sql.Column("label", Text),
    sql.Column("lot_name", Text),
    sql.Column("expires_at", Time),
    sql.Column("token_sha256", Text),
)
# A stick's key, or with a `token_id`, the key of a run that came with a stolen token or was disowned.
revocations = _table(
    "revocations", _needs("fingerprint", Text, unique=True), _needs("note", Text), sql.Column("token_id", sql.Integer)
)

# What attestations are judged by: the measurements of the site's images, and certificates of makers of TPMs.
images, tpm_makers = (
    _table(
        name,
        _needs("sha256", Text, unique=True),
        _needs("name", Text),
        _needs("content", sql.LargeBinary),
        _needs("at", Time),
    )
    for name in ("images", "tpm_makers")
)
# The secret that a run's TPM has been asked to open. It is good for one enrolment.
challenges = _table(
    "challenges",
    _needs("key_id", Text, unique=True),
    _needs("identity", sql.LargeBinary),
    _needs("secret", sql.LargeBinary),
    _needs("at", Time),
)

# `key` is the server's serial or UUID, as record.text.serial_key gives it. `settings` are job keys, as TOML.
# Machines that answer to one serial have its key as their `shared_key`, and differ in `uuid` or `board_serial`.
# `tpm` is the one that it is bound to. In every table that is an endorsement key's hash, or empty for none.
# `own_serial` is as the machine or its BMC spells it. `listing` is "listed" while it is on the asset list, "added"
# until a person has said whether it may be erased, or "dropped". `announced` is a hash of what the webhook was told.
servers = _table(
    "servers",
    _of("lots"),
    _needs("key", Text, index=True),
    _needs("name", Text),
    _needs("expected", sql.Boolean, default=False),
    sql.Column("working_at", Time),
    sql.Column("progress", Text),
    sql.Column("turn", sql.Integer, index=True),
    sql.Column("settings", Text),
    sql.Column("serial", Text),
    sql.Column("uuid", Text),
    sql.Column("board_serial", Text),
    sql.Column("shared_key", Text, index=True),
    *(sql.Column(name, Text) for name in ("tpm", "own_serial", "chassis_key", "listing", "announced")),
    sql.UniqueConstraint("lot_id", "key"),
)
# What a bench last said of its bays, as the JSON that it sent.
stations = _table("stations", _of("servers"), _needs("report", sql.LargeBinary), _needs("at", Time))
# Other serials that lead a search to a server: its chassis's, its board's, its parts', and its excluded drives'.
aliases = _table("aliases", _of("servers"), _needs("key", Text, index=True))
enrolments = _table(
    "enrolments",
    _of("servers"),
    _needs("key_id", Text, unique=True),
    _needs("address", Text),
    _needs("at", Time),
    sql.Column("token_id", sql.Integer),
    *(sql.Column(name, Text) for name in ("tpm", "attestation", "reason", "advice")),
)
flags = _table("flags", _of("lots"), _of("servers"), _needs("kind", Text), _needs("detail", Text), _needs("at", Time))
attempts = _table("attempts", _of("lots"), _needs("pdf_sha256", Text), _needs("outcome", Text), _needs("at", Time))

# `sequence` is that of the ledger's last entry at the time.
requeues = _table("requeues", _of("servers"), _needs("sequence", sql.Integer), _needs("at", Time))

# `status` is trusted, or the ground on which it does not count, which `cause` gives in words. `summary` is what
# the fold reads. All three, and `only_bad_news`, were worked out under the policy `judged_by`.
# Its audit ended by `latest_at`, on the collector's clock. With a `filing_doubt`, its lot is for a person to say.
# One that `is_loose` is a station's, and its server is only the bench. Until it `is_described`, its summary lacks
# its server's make and parts, and its devices lack their `facts`.
certificates = _table(
    "certificates",
    _of("lots"),
    _of("servers"),
    _needs("record_sha256", Text, unique=True),
    _needs("status", Text),
    sql.Column("issuer", Text, index=True),
    _needs("verdict", Text),
    _needs("data_verdict", Text),
    sql.Column("cause", Text),
    sql.Column("only_bad_news", sql.Boolean),
    sql.Column("summary", sql.LargeBinary),
    sql.Column("judged_by", Text, index=True),
    _needs("started_at", Time),
    _needs("finished_at", Time),
    sql.Column("latest_at", Time),
    sql.Column("was_uploaded", sql.Boolean),
    sql.Column("filing_doubt", Text),
    sql.Column("token_id", sql.Integer),
    *(sql.Column(name, Text) for name in ("key_id", "tpm", "attestation")),
    _needs("is_loose", sql.Boolean, server_default=sql.false()),
    _needs("is_described", sql.Boolean, server_default=sql.false()),
)
files = sql.Table(
    "files",
    schema,
    sql.Column("certificate_id", sql.Integer, sql.ForeignKey("certificates.id"), primary_key=True),
    _needs("envelope", sql.LargeBinary),
    _needs("pdf", sql.LargeBinary),
)
bug_reports = _table("bug_reports", _of("certificates"), _needs("content", sql.LargeBinary), _needs("at", Time))
# A row for each audit of each device. Those with one `lookup`, `serial_key` or `wwn` may be of one device.
devices = _table(
    "devices",
    _of("lots"),
    _of("servers"),
    _of("certificates"),
    _needs("kind", Text),
    _needs("position", sql.Integer),
    _needs("lookup", Text, index=True),
    sql.Column("serial", Text),
    sql.Column("serial_key", Text),
    sql.Column("wwn", Text, index=True),
    sql.Column("model", Text),
    sql.Column("slot", Text),
    _needs("verdict", Text, index=True),
    sql.Column("grade", Text),
    sql.Column("level", Text),
    _needs("reason", Text),
    _needs("wear", Text),
    _needs("avoided_kg", sql.Float),
    _needs("finished_at", Time),
    _needs("counts", sql.Boolean),
    sql.Column("facts", Text),
    sql.Index("ix_devices_serial_in_lot", "serial_key", "lot_id"),
)
# A row for each test of each die, as the gate's Trial has it. It goes if its certificate ceases to count.
trials = _table(
    "trials",
    _of("certificates"),
    *(_needs(name, Text) for name in ("calibration_key", "baseline_key", "card", "server")),
    sql.Column("healthy_tflops", sql.Float),
    sql.Column("agreed", sql.Boolean),
    sql.Column("decided_by", Text),
    _needs("seconds_saved", sql.Float),
    _needs("kwh_saved", sql.Float),
    _needs("is_suspect", sql.Boolean, index=True),
    sql.Index("ix_trials_calibration", "calibration_key", "agreed", "id"),
    sql.Index("ix_trials_baseline", "baseline_key", "id"),
)

# `action` is "receipt", or what a person decided. `signed` is the entry itself; the other columns only index it.
# The end of a server, or of what no audit has seen, has the key of its `serial` and no certificate.
ledger = sql.Table(
    "ledger",
    schema,
    sql.Column("sequence", sql.Integer, primary_key=True, autoincrement=False),
    _of("lots"),
    _of("certificates", nullable=True),
    _of("devices", nullable=True),
    sql.Column("serial", Text, index=True),
    _needs("action", Text, index=True),
    sql.Column("at", Time),
    _needs("signed", sql.LargeBinary),
    sql.Index("ix_ledger_action_in_lot", "lot_id", "action"),
    sql.Index("ix_ledger_serial_in_lot", "lot_id", "serial"),
)
# One row: the end of the chain, and the fingerprint of the authority that this database belongs to.
head = _table(
    "head",
    _needs("authority", Text),
    _needs("sequence", sql.Integer),
    _needs("signed", sql.LargeBinary),
)
