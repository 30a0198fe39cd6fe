"""Picks the best source for a card's powered years and service temperature."""

import statistics
from collections.abc import Sequence
from datetime import date

from ecoaccel.assess.ageing import History
from ecoaccel.record.accelerator import Accelerator, Input
from ecoaccel.record.drive import Drive
from ecoaccel.record.policy import Policy
from ecoaccel.record.record import JobFacts

_DAYS_A_YEAR = 365.25


def history_of(card: Accelerator, job: JobFacts, drives: Sequence[Drive], today: date, policy: Policy) -> History:
    if job.service_temperature_c is not None:
        temperature = Input(job.service_temperature_c, "declared in the job")
    else:
        temperature = Input(policy.assumed_temperature_c, "assumed", assumed=True)
    return History(_powered_years(card, job, drives, today, policy), temperature)


def _powered_years(card: Accelerator, job: JobFacts, drives: Sequence[Drive], today: date, policy: Policy) -> Input:
    # A counter at zero has never counted.
    if seconds := card.reading("run_time_s").number:
        return Input(seconds / 86400 / _DAYS_A_YEAR, "the card's run-time counter")
    # A date after today means that this server's clock is wrong, not that the card is new.
    if job.in_service_date and (today - job.in_service_date).days >= -1:
        return Input(max((today - job.in_service_date).days, 0) / _DAYS_A_YEAR, "the job's in-service date")
    counters = (drive.smart.get("power_on_hours") for drive in drives)
    if hours := [counter.number for counter in counters if counter and counter.number]:
        return Input(statistics.median(hours) / 24 / _DAYS_A_YEAR, "the median power-on hours of the drives")
    return Input(policy.assumed_years, "assumed", assumed=True)
