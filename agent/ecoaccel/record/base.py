"""What every part of the record shares."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

import msgspec

Verdict = Literal["pass", "fail", "incomplete"]
# What a lot can ask a person, whose answer is signed.
QuestionKind = Literal["identity", "order", "other_lot"]
Evidence = Literal["measured", "imported", "simulated"]
Mode = Literal["quick", "full", "auto"]

Instant = Annotated[datetime, msgspec.Meta(tz=True)]

# JSON holds integers exactly only up to here.
SEED_BITS = 53

_BEST_FIRST: tuple[Verdict, ...] = ("pass", "incomplete", "fail")


class Value(msgspec.Struct, frozen=True):
    """A frozen value. A field added later needs a default, so that older records still open."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_BEST_FIRST.index, default="pass")
