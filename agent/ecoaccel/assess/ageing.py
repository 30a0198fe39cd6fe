"""Thermal age (Arrhenius) and remaining life (Weibull)."""

import itertools
import math
from dataclasses import dataclass

from ecoaccel.record.accelerator import Input
from ecoaccel.record.policy import Policy

_BOLTZMANN_EV_PER_K = 8.617333262e-5
_KELVIN = 273.15
# Survival beyond exp(-40) adds nothing that a float can hold.
_LAST_HAZARD = 40
_INTERVALS = 400


@dataclass(frozen=True)
class History:
    years: Input
    temperature_c: Input

    def equivalent_years(self, policy: Policy) -> float:
        return self.years.value * acceleration(self.temperature_c.value, policy)

    def equivalent_years_range(self, policy: Policy) -> tuple[float, float] | None:
        """The youngest and the oldest that the assumed inputs allow."""
        if not (self.years.assumed or self.temperature_c.assumed):
            return None
        years = (self.years.value, *(policy.assumed_years_range if self.years.assumed else ()))
        heat = (
            self.temperature_c.value,
            *(policy.assumed_temperature_range if self.temperature_c.assumed else ()),
        )
        ages = [span * acceleration(celsius, policy) for span, celsius in itertools.product(years, heat)]
        return min(ages), max(ages)


def acceleration(temperature_c: float, policy: Policy) -> float:
    reference, actual = policy.reference_temperature_c + _KELVIN, temperature_c + _KELVIN
    return math.exp(policy.activation_ev / _BOLTZMANN_EV_PER_K * (1 / reference - 1 / actual))


def survival(years: float, policy: Policy) -> float:
    return math.exp(-_hazard(years, policy))


def remaining_life(years: float, policy: Policy) -> float:
    """The integral of R(t + u) / R(t), by Simpson's rule, arranged so that nothing cancels at a great age."""
    shape, hazard = policy.weibull_shape, _hazard(years, policy)
    if hazard < 1e-12:
        return policy.weibull_scale_years * math.gamma(1 + 1 / shape) - years
    step = years * math.expm1(math.log1p(_LAST_HAZARD / hazard) / shape) / _INTERVALS
    total = 0.0
    for point in range(_INTERVALS + 1):
        weight = 1 if point in (0, _INTERVALS) else 4 if point % 2 else 2
        total += weight * math.exp(-hazard * math.expm1(shape * math.log1p(point * step / years)))
    return total * step / 3


def _hazard(years: float, policy: Policy) -> float:
    return math.pow(years / policy.weibull_scale_years, policy.weibull_shape)
