"""A lot's report, signed, for its customer."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import IO

import sqlalchemy as sql

from ecoaccel.certificate.papers import Credit, LotReport
from ecoaccel.certificate.pdf.sheet import (
    ACCENT,
    LABEL,
    LEFT,
    RIGHT,
    RULE,
    Cell,
    Sheet,
    Style,
)
from ecoaccel.collector.exports.carbon_wording import MAY, MAY_NOT, USE, method_of, steps_of
from ecoaccel.collector.exports.papers import begin, heading_of, sealed
from ecoaccel.collector.lots.counting import counts_in
from ecoaccel.collector.lots.overview import STATES, Overview
from ecoaccel.collector.lots.reckoning import GRADES, Totals
from ecoaccel.collector.lots.registry import job_of
from ecoaccel.collector.site import Site
from ecoaccel.collector.store.database import Connection, Row
from ecoaccel.collector.store.tables import certificates
from ecoaccel.job.job import Job
from ecoaccel.record.wording import kilograms
from ecoaccel.standing.cases import DriveOutcome
from ecoaccel.standing.serials import FATES, SerialFate

_DRIVES: dict[DriveOutcome, str] = {
    "purge": "Erased to Purge, and verified",
    "clear": "Erased to Clear, and verified",
    "checked": "Checked, not sanitized: no data was found by reading",
    "destroyed": "Recorded as destroyed",
    "returned": "Recorded as returned to the customer",
    "incomplete": "Open: not shown to be clean, or to meet the lot's job",
    "fail": "Open: failed, or holding data",
    "rejected": "Open: rejected by a person or a re-check",
}
_KINDS = {"server": "Servers", "gpu": "Cards", "drive": "Drives", "part": "Other parts"}
_BOLD = Style(8, bold=True)


def report_of(connection: Connection, site: Site, overview: Overview) -> LotReport:
    """What is signed, in the report and in the bundle alike."""
    cards = overview.standing.credited
    return LotReport(
        **heading_of(connection, site, overview),
        carbon=overview.totals.carbon,
        serials=tuple(overview.serials),
        credited=tuple(Credit(card.audit.record_sha256, card.device.position, card.device.carbon[0]) for card in cards),
    )


def write_report(connection: Connection, site: Site, lot: Row, output: IO[bytes]) -> None:
    overview, job = Overview(connection, lot), job_of(lot)
    paper = report_of(connection, site, overview)
    counted = Counter(state.state for state in overview.states)
    tally = ", ".join(f"{name}: {counted[name]:,}" for name in reversed(STATES) if counted[name])
    facts: list[tuple[str, Cell]] = [("Site", job.site)] if job.site else []
    sheet = begin(
        paper, "Lot report", site, [*facts, ("Servers", tally or "none"), ("State", f"The lot is {lot.state}.")]
    )
    _draw_ends(sheet, paper.serials)
    _draw_carbon(sheet, overview)
    _draw_cards(sheet, overview.totals)
    _draw_drives(sheet, overview)
    sheet.heading("Estimated saving against off-site processing")
    sheet.paragraph(_savings(job, sum(bool(each.latest) for each in overview.states), _days_on_site(connection, lot)))
    _draw_method(sheet, overview)
    _draw_serials(sheet, paper.serials)
    output.write(sealed(sheet, paper, site))


def _draw_ends(sheet: Sheet, serials: Sequence[SerialFate]) -> None:
    sheet.heading("What became of each serial")
    counts = Counter((_KINDS[each.kind] if each.listed else "Found, and not listed", each.end) for each in serials)
    kinds = [kind for kind in (*_KINDS.values(), "Found, and not listed") if any(counts[kind, end] for end in FATES)]
    rows = [[kind, *(f"{counts[kind, end]:,}" for end in FATES)] for kind in kinds]
    sheet.table((2, *[1] * len(FATES)), rows, ("", *(end.capitalize().replace("_", " ") for end in FATES)))
    unfinished = sum(each.end in ("missing", "open") for each in serials)
    sheet.paragraph(f"Serials that are missing or open: {unfinished:,} of {len(serials):,}.", Style(8.5, bold=True))
    sheet.paragraph(
        "Reused means cleared for reuse. Open means found, and not yet cleared. Each is listed at the end.", LABEL
    )


def _draw_carbon(sheet: Sheet, overview: Overview) -> None:
    carbon = overview.totals.carbon
    sheet.heading("Potential avoided manufacturing emissions")
    sheet.paragraph(f"{kilograms(carbon.net_kg, 0)} CO\N{SUBSCRIPT TWO}e net", Style(17, bold=True), gap=0)
    sheet.paragraph(
        f"An estimate, from {kilograms(carbon.gross_kg, 0)} gross. The method and its limits follow.", LABEL
    )
    for label, mass in steps_of(overview):
        style = Style(8.5, bold=label == "Net")
        sheet.paragraph(label, style, gap=2)
        sheet.put(RIGHT, sheet.y + 2 + style.line - style.size, kilograms(mass), style, align=1)


def _draw_cards(sheet: Sheet, totals: Totals) -> None:
    sheet.make_room(120)
    sheet.heading("Cards, by grade")
    for x, title in ((LEFT + 410, "Cards"), (RIGHT, "Gross CO\N{SUBSCRIPT TWO}e")):
        sheet.put(x, sheet.y + 2, title, LABEL, align=1)
    for grade in GRADES:
        count = totals.cards[grade]
        sheet.put(LEFT, sheet.y - 9, grade or "ungraded", Style(8.5, bold=True))
        sheet.box(LEFT + 60, sheet.y - 2, 300, 8, RULE)
        sheet.box(LEFT + 60, sheet.y - 2, 300 * count / max(totals.cards.total(), 1), 8, ACCENT)
        sheet.put(LEFT + 410, sheet.y - 9, f"{count:,}", align=1)
        sheet.put(RIGHT, sheet.y - 9, f"{totals.carbon_by_grade[grade]:,.0f} kg", align=1)
        sheet.y -= 14
    if totals.regraded:
        standard = ", ".join(
            f"{totals.standard_cards[g]:,} {g or 'ungraded'}" for g in GRADES if totals.standard_cards[g]
        )
        text = f"A job's changes to the policy gave {totals.regraded:,} of these another result."
        sheet.paragraph(f"{text} Standard policy: {standard}.", Style(8.5, bold=True))


def _draw_drives(sheet: Sheet, overview: Overview) -> None:
    totals, audited = overview.totals, [state for state in overview.states if state.latest]
    sheet.heading("Drives, by NIST SP 800-88 level")
    destroyed = Counter(case.is_destroyed for case in overview.destroy_list)
    rows = {label: f"{totals.drives[key]:,}" for key, label in _DRIVES.items()}
    rows["Closed as destroyed, of those on the destroy list"] = f"{destroyed[True]:,} of {destroyed.total():,}"
    # A server may hold drives that its audit could not see, and that are in no row above.
    clean = sum(not overview.standing.servers[state.server.id].may_hold_data for state in audited)
    rows["Servers with no drive or question of data left open"] = f"{clean:,} of {len(audited):,}"
    accepted = sum(state.validation == "accepted" for state in audited)
    rows["Servers whose sanitization a person accepted"] = f"{accepted:,} of {len(audited):,}"
    sample, results = overview.standing.sample, Counter(overview.standing.rechecks.results.values())
    rows["Drives re-checked with another tool: clean, and with data"] = (
        f"{results['recheck_passed']:,} and {results['recheck_failed']:,}"
    )
    rows["Drives that the sample still lacks"] = f"{sample.short + len(sample.pending):,}"
    sheet.facts(list(rows.items()), across=1, label_share=0.6)


def _draw_method(sheet: Sheet, overview: Overview) -> None:
    sheet.heading("The carbon figure's method and uncertainty")
    for paragraph in method_of(overview):
        sheet.paragraph(paragraph)
    sheet.heading("Its use under the GHG Protocol")
    sheet.facts([*(("You may", use) for use in MAY), *(("You may not", use) for use in MAY_NOT)], 1, label_share=0.14)
    sheet.paragraph(f"{USE} The lot's workbook has each card's inputs, and its bundle has the evidence.", LABEL)


def _draw_serials(sheet: Sheet, serials: Sequence[SerialFate]) -> None:
    sheet.heading("Every serial, with the unfinished first")
    rows: list[list[Cell]] = [
        [
            each.serial or "no serial",
            each.kind if each.listed else f"{each.kind}, not listed",
            each.server or "",
            each.end if each.end == "reused" else (each.end.replace("_", " "), _BOLD),
            each.detail,
        ]
        for each in sorted(serials, key=lambda each: (-FATES.index(each.end), each.server or "", each.kind != "server"))
    ]
    sheet.table((22, 10, 17, 16, 40), rows, ("Serial", "Kind", "Server", "End", "Why"))


def _days_on_site(connection: Connection, lot: Row) -> int:
    claimed, latest = certificates.c.finished_at, certificates.c.latest_at
    finished = sql.case((claimed < latest, claimed), else_=latest)
    span = sql.select(sql.func.max(finished) - sql.func.min(certificates.c.started_at))
    seconds = connection.scalar(span.where(counts_in(lot)))
    return max(math.ceil((seconds or 0) / 86400), 1)


def _savings(job: Job, servers: int, days_on_site: int) -> str:
    if not servers:
        return "No server has been audited yet."
    rates = job.off_site
    money = [servers * (fee + transport) for fee, transport in zip(rates.fee, rates.transport, strict=True)]
    days = [max(span - days_on_site, 0) for span in rates.days]
    return (
        f"{money[0]:,.0f} to {money[1]:,.0f} {rates.currency}, and {days[0]:g} to {days[1]:g} days. This assumes "
        f"{rates.fee[0]:g} to {rates.fee[1]:g} {rates.currency} a server in fees, {rates.transport[0]:g} to "
        f"{rates.transport[1]:g} in transport, and {rates.days[0]:g} to {rates.days[1]:g} days off site, against "
        f"{days_on_site} here. Labour on site is not subtracted."
    ) + " These rates are EcoAccel's defaults, and not the site's own." * (rates == Job().off_site)
