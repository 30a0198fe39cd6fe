"""Checks that a record's verdicts and figures follow from its own inputs."""

import math
from collections.abc import Iterator

import msgspec

from ecoaccel.assess.server import assess_server
from ecoaccel.record.record import Record

# A change to any formula or rule needs a new policy name, and the old one kept here.
_MODELS = {"ecoaccel-policy/1": assess_server}
# Figures are stored rounded, and libraries differ in their last bits.
_RELATIVE, _ABSOLUTE = 1e-3, 0.011
_FINE = {"memory", "clock", "thermal", "compute", "log_coverage", "share_of_siblings", "starved_share", "pue"}
_TINY = {"kwh", "cards_kwh", "emissions_kg"}
# Wording may be improved without a new policy.
_WORDS = {"reasons", "notes", "source", "reason", "embodied_source"}


def discrepancies(record: Record) -> list[str]:
    try:
        again = _MODELS[record.policy.name](record)
    except (ArithmeticError, ValueError, TypeError, LookupError) as error:
        return [f"its inputs cannot be computed with ({error})"]
    return list(_differences(record, again, ""))


def _differences(stated: object, computed: object, path: str) -> Iterator[str]:
    if stated == computed:
        return
    if isinstance(stated, msgspec.Struct) and type(computed) is type(stated):
        for name in stated.__struct_fields__:
            if name not in _WORDS:
                yield from _differences(getattr(stated, name), getattr(computed, name), f"{path}.{name}")
    elif isinstance(stated, tuple) and isinstance(computed, tuple) and len(stated) == len(computed):
        for index, pair in enumerate(zip(stated, computed, strict=True)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif not _is_close(stated, computed, path.rpartition(".")[2]):
        yield f"{path[1:]} is {stated!r:.60}, and its inputs give {computed!r:.60}"


def _is_close(stated: object, computed: object, name: str) -> bool:
    if not isinstance(stated, int | float) or not isinstance(computed, int | float):
        return False
    slack = 2e-9 if name in _TINY else _ABSOLUTE / 10 if name in _FINE else _ABSOLUTE
    return math.isclose(stated, computed, rel_tol=_RELATIVE, abs_tol=slack)
