"""What every part of the record shares."""

from collections.abc import Iterable
from typing import Literal

import msgspec

Verdict = Literal["pass", "fail", "incomplete"]
Evidence = Literal["measured", "imported", "simulated"]
Mode = Literal["quick", "full", "auto"]

_BEST_FIRST: tuple[Verdict, ...] = ("pass", "incomplete", "fail")


class Value(msgspec.Struct, frozen=True):
    """A field added later needs a default, so that older records still open."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_BEST_FIRST.index, default="pass")
