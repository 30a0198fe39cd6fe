"""Reads CSV logs: those of `nvidia-smi --query-gpu`, and Grafana's exports."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from ecoaccel.errors import InputError
from ecoaccel.evidence.logs.cells import NOT_A_TEMPERATURE, card_in, degrees_in, is_other_sensor, unnamed
from ecoaccel.evidence.logs.moments import AmbiguousTime, Moments
from ecoaccel.evidence.logs.reduction import BATCH_SAMPLES, CardHistory, Histories
from ecoaccel.evidence.logs.table_layout import Layout, layout_of, split
from ecoaccel.record.text import identifier, printable

_LINES_BEFORE_HEADER = 100
_NO_HEADER = (
    "has no header line with a time column. It should be a CSV log with a header such as "
    "`timestamp, uuid, temperature.gpu`, a Grafana export, or Prometheus's JSON"
)


@dataclass
class Tally:
    """`unread` are lines or values that make no sense. Those that say that there was no reading are not."""

    samples: int = 0
    unread: int = 0
    first_unread: str = ""

    def miss(self, what: str) -> None:
        self.unread += 1
        self.first_unread = self.first_unread or printable(what, 160)


class TableReader:
    def __init__(self, name: str, histories: Histories, moments: Moments) -> None:
        self._name, self._histories, self._moments = name, histories, moments
        self._tally = Tally()
        self._number = 0

    def read(self, lines: Iterable[str]) -> Tally:
        rest, layout = iter(lines), None
        for self._number, line in zip(range(1, _LINES_BEFORE_HEADER + 1), rest, strict=False):
            if layout := layout_of(line):
                break
        if layout is None:
            raise InputError(f"{self._name} {_NO_HEADER}.")
        while layout:
            layout = self._read_rows(layout, rest)
        return self._tally

    def _read_rows(self, layout: Layout, lines: Iterable[str]) -> Layout | None:
        """Returns the next header's layout. This loop sees millions of lines, so it keeps to local names."""
        separator, width, parse, tally = layout.separator, len(layout.headings), self._moments.parse, self._tally
        naming = [n for n in (layout.uuid, layout.serial, layout.label, layout.metric) if n is not None]
        if layout.has_rival_values:
            self._refuse("several columns are values. Name the one with the core's temperature `temperature`")
        value, time, day = layout.value, layout.time, layout.day
        columns = self._cards_by_column(layout) if value is None else []
        if value is not None and not naming:
            naming = [value]
        name_in = operator.itemgetter(*naming or [0])
        known: dict[object, CardHistory | None] = {}
        for line in lines:
            self._number += 1
            row = [] if '"' in line else line.split(separator)
            try:
                if len(row) != width:
                    row = _fitted(line, layout)
                moment = parse(row[time].strip() if day is None else f"{row[day].strip()} {row[time].strip()}")
            except AmbiguousTime as doubt:
                self._refuse(f"`{printable(row[time], 40)}`: {doubt}")
            except (ValueError, OverflowError):
                if following := layout_of(line):
                    return following
                if line.strip(' ,;|\t\n"'):
                    tally.miss(f"line {self._number}: {line}")
                continue
            if value is not None:
                if (card := known.get(key := name_in(row))) is None and key not in known:
                    card = known[key] = self._card_of(row, layout) if degrees_in(row[value]) > 0 else None
                    if degrees_in(row[value]) <= 0 or naming == [value] or len(known) > 100_000:
                        del known[key]
                columns = [(value, card)] if card or degrees_in(row[value]) < 0 else []
            for column, card in columns:
                if (degrees := degrees_in(row[column])) > 0 and card:
                    card.times.append(moment)
                    card.degrees.append(degrees)
                    tally.samples += 1
                    if not tally.samples % BATCH_SAMPLES:
                        self._histories.fold()
                elif degrees == NOT_A_TEMPERATURE:
                    tally.miss(f"line {self._number}: `{row[column].strip()}` is no card's temperature")
        return None

    def _cards_by_column(self, layout: Layout) -> list[tuple[int, CardHistory | None]]:
        if layout.uuid is not None or layout.serial is not None or layout.label is not None or not layout.series:
            self._refuse("no column is the core's temperature, such as temperature.gpu or DCGM_FI_DEV_GPU_TEMP")
        columns = [(n, card_in(layout.headings[n], self._histories)) for n in layout.series]
        if not any(card for _, card in columns):
            self._refuse(unnamed(printable(layout.headings[columns[0][0]])))
        for n in (n for n, card in columns if card is None):
            self._tally.miss(unnamed(layout.headings[n]))
        return columns

    def _card_of(self, row: list[str], layout: Layout) -> CardHistory | None:
        def cell(column: int | None) -> str:
            return "" if column is None else row[column].strip().strip("'[]")

        if is_other_sensor(cell(layout.metric)):
            return None
        uuid, serial = (
            None if "permission" in text.lower() else identifier(text)
            for text in (cell(layout.uuid), cell(layout.serial))
        )
        # A spreadsheet turns a serial into 1.65012E+12, which is no card's.
        is_rounded = bool(serial and "e+" in serial.lower())
        if uuid or (serial and not is_rounded):
            return self._histories.card(uuid, None if is_rounded else serial and serial.removesuffix(".0"))
        if is_rounded:
            self._refuse(f"a spreadsheet has rounded the serial to {serial}. Give the file as it was before")
        label = cell(layout.label) or layout.headings[layout.value or 0]
        return card_in(label, self._histories) or self._refuse(unnamed(printable(label)))

    def _refuse(self, why: str) -> NoReturn:
        raise InputError(f"{self._name}, line {self._number}: {why}.")


def _fitted(line: str, layout: Layout) -> list[str]:
    """Empty cells at the end make no difference. Any other miscount could put a value in the wrong column."""
    row, width = split(line, layout.separator), len(layout.headings)
    is_wide = layout.value is None and len(row) > 1
    if any(cell.strip() for cell in row[width:]) or (any(layout.headings[len(row) :]) and not is_wide):
        raise ValueError(line)
    return row + [""] * (width - len(row))
