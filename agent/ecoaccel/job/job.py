"""What the operator says about a lot."""

import contextlib
import re
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ecoaccel.errors import InputError
from ecoaccel.files import read_text
from ecoaccel.job.toml_file import Table, locate, parse_toml
from ecoaccel.record.base import Instant, Mode, Value
from ecoaccel.record.policy import Celsius, Policy, Positive
from ecoaccel.record.record import JobFacts, now
from ecoaccel.record.text import printable

Name = Annotated[str, Meta(max_length=200)]
Count = Annotated[int, Meta(ge=0, le=10_000)]

_NAMES: tuple[str, ...] = ("customer", "lot", "site", "operator", "operator_title", "operator_contact", "destination")
_NAMES += ("confidentiality_before", "confidentiality_after")
_EARLIEST_SERVICE = date(2000, 1, 1)


class Job(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    customer: Name | None = None
    lot: Name | None = None
    site: Name | None = None
    operator: Name | None = None
    mode: Mode = "quick"
    in_service_date: date | None = None
    service_temperature_c: Celsius | None = None
    embodied_kg: Positive | None = None
    expected_accelerators: Count | None = None
    expected_drives: Count | None = None
    drives: Literal["check", "clear", "purge"] = "check"
    expires: Instant | None = None
    servers: tuple[Name, ...] = ()
    any_server: bool = False
    allow_clear: bool = False
    verify: Literal["sample", "full"] = "sample"
    psids: dict[Name, Annotated[str, Meta(pattern="^[0-9A-Z]{32}$")]] = {}
    property_numbers: dict[Name, Name] = {}
    operator_title: Name | None = None
    operator_contact: Name | None = None
    confidentiality_before: Name | None = None
    confidentiality_after: Name | None = None
    destination: Name | None = None
    policy: Policy = Policy()

    def facts(self) -> JobFacts:
        return msgspec.convert(self, JobFacts, from_attributes=True)


def read_job(path: Path) -> Job:
    return parse_job(read_text(path, limit_mib=1), str(path))


def parse_job(text: str, name: str) -> Job:
    if not text.strip():
        raise InputError(f"{name} is empty.")
    job = parse_toml(text, name, Job, _tidy)
    # A day's grace, as the operator's date may be ahead of UTC.
    if job.in_service_date and not _EARLIEST_SERVICE <= job.in_service_date <= now().date() + timedelta(1):
        raise InputError(
            f"{name}{locate(text, 'in_service_date')}: `in_service_date`: {job.in_service_date} "
            f"is not between {_EARLIEST_SERVICE} and today."
        )
    return job


def _tidy(table: Table) -> Table:
    """Accepts what people plainly mean: a lot number without quotes, a date with a time."""
    tidied = dict(table)
    for key, value in table.items():
        if key in _NAMES and type(value) in (str, int):
            tidied[key] = printable(str(value)) or None
        elif key == "expires":
            tidied[key] = _instant(value)
        elif isinstance(value, datetime):
            tidied[key] = value.date()
        elif key == "servers" and isinstance(value, list):
            tidied[key] = [str(serial) if type(serial) is int else serial for serial in value]
        elif key == "psids" and isinstance(value, dict):
            # Labels print a PSID in groups.
            tidied[key] = {serial: re.sub(r"[\s-]", "", str(psid)).upper() for serial, psid in value.items()}
        elif key == "property_numbers" and isinstance(value, dict):
            tidied[key] = {serial: printable(str(number)) for serial, number in value.items()}
    return tidied


def _instant(value: object) -> object:
    """A date lasts to its end, and a time with no zone is in UTC."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = date.fromisoformat(value) if len(value) == 10 else datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    return datetime.combine(value, time(23, 59, 59), UTC) if isinstance(value, date) else value
