"""What the operator says about a lot."""

from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from ecoaccel.errors import InputError
from ecoaccel.files import read_text
from ecoaccel.job.toml_file import Table, locate, parse_toml
from ecoaccel.record.base import Mode, Value
from ecoaccel.record.policy import Celsius, Policy, Positive
from ecoaccel.record.record import JobFacts, now
from ecoaccel.record.text import printable

Name = Annotated[str, Meta(max_length=200)]
Count = Annotated[int, Meta(ge=0, le=10_000)]

_NAMES = ("customer", "lot", "site", "operator")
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
        elif isinstance(value, datetime):
            tidied[key] = value.date()
    return tidied
