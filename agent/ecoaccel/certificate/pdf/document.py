"""The certificate's pages, put together."""

import functools
from datetime import timedelta

from cryptography import x509
from reportlab.lib.colors import HexColor

from ecoaccel.certificate.attestation.result import attestation_in
from ecoaccel.certificate.keys import fingerprint
from ecoaccel.certificate.pdf import ATTACHMENT
from ecoaccel.certificate.pdf.card_page import draw_card
from ecoaccel.certificate.pdf.drive_pages import draw_drives
from ecoaccel.certificate.pdf.headline import draw_notice
from ecoaccel.certificate.pdf.loose_page import draw_loose
from ecoaccel.certificate.pdf.sheet import (
    ACCENT,
    CELL,
    FULL,
    HEIGHT,
    LEFT,
    RIGHT,
    RULE,
    SMALL,
    WHITE,
    WIDTH,
    Cell,
    Sheet,
    Style,
    height_of,
)
from ecoaccel.certificate.pdf.summary_page import draw_summary
from ecoaccel.certificate.pdf.topology_page import draw_topology
from ecoaccel.policy import changes_text, policy_of
from ecoaccel.record.jobless import without_job_advice
from ecoaccel.record.record import Record
from ecoaccel.record.wording import (
    adoption_text,
    device_of,
    footprint_lines,
    platform_facts,
    server_text,
    time_text,
    verdict_text,
)

_WARNINGS = {
    "simulated": "SIMULATED: no real hardware was tested",
    "imported": "IMPORTED: from a seller's report; nothing was tested",
}
_WARNING_COLOUR, _WATERMARK_COLOUR = HexColor("#5b2a86"), HexColor("#efe9f5")
_TIME_SOURCES = {
    "system": "the server's own clock, unchecked",
    "collector": "the collector",
    "operator": "the operator, at the console",
    "stick": "a date on the stick, as the server's clock was behind it; the true time is not known",
}
_INTERIM = (
    "INTERIM CERTIFICATE: the audit had not ended. This holds only the drives that were done by then, and says "
    "nothing of the server's other drives or of its cards."
)
_SELF_SIGNED = "SELF-SIGNED: nobody vouches for it. It counts in no lot unless a person adopts it at a collector."
_LIMITS = (
    "The health index is a triage aid, not a probability of failure. Remaining life and carbon are model "
    "estimates whose constants are policy. A short test screens function; it cannot show how well a card is cooled.",
    "A drive that was only checked has not been sanitized: finding no data in what the host can read is less "
    "than an erase. NIST certifies no product and no result.",
    "The signature shows that the record is unchanged and which authority certified the key that signed it. "
    "It does not show that the hardware or its firmware told the truth.",
)


def render(record: Record, record_sha256: str, chain: tuple[x509.Certificate, ...]) -> bytes:
    sheet = Sheet(functools.partial(decorate, _subject_of(record), record.evidence, record_sha256))
    label = "" if record.evidence == "measured" else f"{record.evidence.upper()} "
    sheet.canvas.setTitle(f"{label}{'INTERIM ' * record.is_interim}EcoAccel certificate: {_name_of(record)}")
    sheet.canvas.setCreator(f"EcoAccel {record.tool.version}")
    sheet.canvas.setDateFormatter(lambda *_: f"D:{record.signed_at or record.finished_at:%Y%m%d%H%M%S}Z")
    sheet.canvas.setAuthor(record.job.site or "EcoAccel")
    sheet.canvas.setSubject(f"Verdict: {verdict_text(record, record.verdict)}")
    is_self_signed = not chain[1:]
    if record.is_interim:
        draw_notice(sheet, _INTERIM)
    if is_self_signed:
        draw_notice(sheet, _SELF_SIGNED)
    if adoption := adoption_text(record):
        draw_notice(sheet, f"{adoption}. Nothing else shows where its evidence came from.")
    # A job would have named a lot, and a key too.
    shown = without_job_advice(record) if is_self_signed and not record.job.lot else record
    draw_start = draw_loose if record.station else draw_summary
    draw_start(sheet, shown, record_sha256, attestation_in(chain))
    # It is kept whole: under the summary where that leaves room, and otherwise at the end.
    draw_provenance = functools.partial(_draw_provenance, record=record, chain=chain)
    provenance_height = height_of(draw_provenance)
    if is_under_summary := not record.station and sheet.has_room(provenance_height):
        draw_provenance(sheet)
    _draw_devices(sheet, shown)
    _draw_footprint(sheet, record)
    if not is_under_summary:
        sheet.make_room(provenance_height)
        draw_provenance(sheet)
    return sheet.finish()


def _subject_of(record: Record) -> str:
    if record.station:
        return "One drive, at a station" if record.drives else "One card, at a station"
    return "INTERIM: the audit had not ended" if record.is_interim else "Server health, data and carbon"


def _name_of(record: Record) -> str:
    if record.station:
        return f"{device_of(record).model or ''} {device_of(record).serial or ''}"
    return f"{server_text(record.host)} {record.host.serial or ''}"


def _draw_devices(sheet: Sheet, record: Record) -> None:
    if not record.station:
        for card in record.accelerators:
            draw_card(sheet, card, policy_of(record.policy))
        sheet.new_page()
        draw_topology(sheet, record)
    draw_drives(sheet, record)


def _draw_footprint(sheet: Sheet, record: Record) -> None:
    if lines := footprint_lines(record, policy_of(record.policy).displacement):
        sheet.heading("The audit's own footprint")
        sheet.paragraph(" ".join(lines))


def decorate(subject: str, evidence: str, record_sha256: str, sheet: Sheet) -> None:
    warning = _WARNINGS.get(evidence)
    if warning:
        sheet.canvas.saveState()
        sheet.canvas.translate(WIDTH / 2, HEIGHT / 2)
        sheet.canvas.rotate(52)
        sheet.put(0, -40, evidence.upper(), Style(120, bold=True, colour=_WATERMARK_COLOUR), align=0.5)
        sheet.canvas.restoreState()
    sheet.box(0, HEIGHT, WIDTH, 44, _WARNING_COLOUR if warning else ACCENT)
    sheet.put(LEFT, HEIGHT - 29, "EcoAccel certificate", Style(13, bold=True, colour=WHITE))
    sheet.put(
        RIGHT,
        HEIGHT - 28,
        warning or subject,
        Style(10, bool(warning), WHITE),
        align=1,
    )
    sheet.box(LEFT, 46, FULL, 0.4, RULE)
    sheet.put(LEFT, 34, f"Record SHA-256 {record_sha256}", SMALL)
    sheet.put(RIGHT, 34, f"Page {sheet.canvas.getPageNumber()}", SMALL, align=1)


def _draw_provenance(sheet: Sheet, record: Record, chain: tuple[x509.Certificate, ...]) -> None:
    host, policy = record.host, policy_of(record.policy)
    changed = changes_text(policy)
    image = f", image SHA-256 {record.tool.image_sha256}" if record.tool.image_sha256 else ""
    identity = {"UUID": host.uuid, "chassis": host.chassis_serial, "board": host.board_serial}
    identity |= {"asset tag": host.asset_tag, "BIOS": host.bios_version}
    facts: list[tuple[str, Cell]] = [
        ("Record", record.id),
        ("Evidence", f"{record.evidence}, from {record.origin}"),
        (
            "Bench" if record.station else "Server",
            ", ".join([server_text(host), *(f"{k} {v}" for k, v in identity.items() if v)]),
        ),
        *((f"Bench's {label}" if record.station else label, text) for label, text in platform_facts(record)),
        *([("Against", f"the record with SHA-256 {record.against.record_sha256}")] if record.against else []),
        (
            "Audit",
            f"{record.job.mode} mode, {time_text(record.started_at)} to {time_text(record.finished_at)}",
        ),
        ("Time from", _TIME_SOURCES[record.timing.source] + _clock_error(record.timing.hardware_clock_error_s)),
        ("Tool", f"{record.tool.name} {record.tool.version}{image}"),
        ("Policy", f"{policy.name}, changed by the job: {changed}" if changed else policy.name),
        (
            "Signed under",
            f"the authority with SHA-256 {fingerprint(chain[-1])}" if chain[1:] else "no authority: self-signed",
        ),
        ("Attestation", attestation_in(chain).text),
        ("To check it", f"ecoaccel verify FILE.pdf --trust ca.pem. The record is attached as {ATTACHMENT}."),
    ]
    sheet.heading("About this certificate")
    sheet.facts(facts, across=1, label_share=0.14)
    sheet.heading("Limits")
    for limit in _LIMITS:
        sheet.paragraph(limit, CELL, gap=1)


def _clock_error(seconds: int | None) -> str:
    if seconds is None or abs(seconds) < 60:
        return ""
    return f"; the hardware clock was {timedelta(seconds=abs(seconds))} {'ahead' if seconds > 0 else 'behind'}"
