"""The `audit` command."""

from __future__ import annotations

import dataclasses
import functools
import gc
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ecoaccel.cli.certificates.resale import sale_in
from ecoaccel.cli.common import PATH, FileOf, say, show, show_json
from ecoaccel.cli.destinations import client_for, issuer_in, make_sure_of
from ecoaccel.errors import DeliveryError, InputError

if TYPE_CHECKING:
    from ecoaccel.audit.delivery import Delivery
    from ecoaccel.evidence.offers.servers import Offer
    from ecoaccel.evidence.server import Server
    from ecoaccel.job.assets import AssetList
    from ecoaccel.job.job import Job
    from ecoaccel.record.drive import Erasure, Level
    from ecoaccel.record.record import Record

_CONFIRMATION = "ERASE"


@click.command()
@click.option(
    "--job", "job_file", metavar="FILE", type=FileOf("job"), help="The job: customer, lot, operator and more."
)
@click.option("--out", metavar="DIR", type=PATH, help="Write the PDF and the envelope here.")
@click.option("--key", metavar="DIR", type=PATH, help="Sign under this authority, from `keygen`.")
@click.option("--collector", metavar="URL", help="Upload to this collector.")
@click.option("--token", envvar="ECOACCEL_TOKEN", show_envvar=True, help="The collector's job token.")
@click.option("--fingerprint", metavar="SHA256", help="The collector's authority.  [default: that of --key]")
@click.option(
    "--mode",
    type=click.Choice(["quick", "full", "auto"]),
    help="Which test the cards get.  [default: the job's, or quick]",
)
@click.option("--simulate", metavar="SERVER", help="a100, rtx4090, mi250x, hgx-h100, worn, or a TOML file.")
@click.option(
    "--from",
    "reports",
    metavar="PATH",
    type=FileOf(),
    multiple=True,
    help="Desk-check a seller's report, or a folder or zip of them. Repeat it for several.",
)
@click.option("--against", metavar="CERTIFICATE", type=FileOf("certificate"), help="Compare with the seller's.")
@click.option("--trust", metavar="PEM", type=FileOf("authority"), help="The authority behind that certificate.")
@click.option("--drive", "drives", metavar="PATH", type=PATH, multiple=True, help="Handle only the drives named.")
@click.option("--erase", type=click.Choice(["clear", "purge"]), help="Erase the drives named with --drive.")
@click.option("--yes", is_flag=True, help="Do not ask before erasing.")
@click.option("--dry-run", is_flag=True, help="Print the plan for the drives, and do nothing.")
@click.option("--verbose", is_flag=True, help="Print the agent's log on standard error.")
@click.option("--json", "as_json", is_flag=True, help="Print the record, and all else on standard error.")
def audit(
    job_file: Path | None,
    out: Path | None,
    key: Path | None,
    collector: str | None,
    token: str | None,
    fingerprint: str | None,
    mode: str | None,
    simulate: str | None,
    reports: tuple[Path, ...],
    against: Path | None,
    trust: Path | None,
    drives: tuple[Path, ...],
    erase: Level | None,
    yes: bool,
    dry_run: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    """Test this server and certify it.

    Exits 0 for pass, 1 for fail or incomplete, 2 for bad input, 3 if no destination took the
    certificate, and 4 for an error of EcoAccel's own.
    """
    # Loading libraries makes many objects and no garbage.
    gc.disable()
    from msgspec.structs import replace

    from ecoaccel.audit.drives.sessions import order_from, surveyed
    from ecoaccel.audit.heartbeat import Heartbeat
    from ecoaccel.audit.log import captured_log, log_to
    from ecoaccel.audit.pipeline import run_audit
    from ecoaccel.audit.request import AuditRequest
    from ecoaccel.cli.lot_job import collectors_refusal, compare_with_lot
    from ecoaccel.console.plan import plan_facts, plan_lines
    from ecoaccel.console.progress import ProgressLines
    from ecoaccel.job.authority import EraseContext, OperatorRequest, authorize
    from ecoaccel.job.job import Job, read_job
    from ecoaccel.process.interruption import catching_interrupts, is_interrupted
    from ecoaccel.record.record import now

    if sum(option not in (None, ()) for option in (simulate, reports, drives)) > 1:
        raise InputError("Give only one of --simulate, --from and --drive.")
    if erase and not drives and simulate is None:
        raise InputError("--erase needs each drive named with --drive.")
    if verbose:
        log_to(sys.stderr)
    job = read_job(job_file) if job_file else Job()
    job = replace(job, mode=mode or job.mode)
    issuer = functools.cache(lambda: issuer_in(key) if key else None)
    url = job.collector if collector is None else collector
    client = None if url is None else client_for(url, fingerprint or job.fingerprint, token or job.token, issuer())
    assets = _assets(job, job_file) if job_file and job.assets else None
    if trust and not against:
        raise InputError("--trust is for the certificate that --against names.")
    sale = sale_in(against, trust, is_measured=simulate is None and not reports) if against else None
    offer = _offer(reports) if reports else None
    servers = [server for _, server in offer.servers] if offer else [surveyed(_server(simulate, drives))]
    facts = EraseContext(servers[0].host, now(), bool(servers[0].cards), in_scope=bool(drives) or simulate is not None)
    request = erase and OperatorRequest("flag", erase)
    erasure = authorize(job, facts, request)
    if erase and not erasure.level:
        raise InputError(f"Nothing was erased: {erasure.grounds}.")
    # A bad key must show before anything is changed. Otherwise it is loaded while the devices start.
    if dry_run or erasure.level or job.prepare_cards:
        issuer()
    if dry_run:
        plan = servers[0], order_from(job, erasure), erasure
        show_json(plan_facts(*plan)) if as_json else show(plan_lines(*plan))
        return
    if erasure.level and out:
        make_sure_of(out)
    site, observations = compare_with_lot(client, servers[0], job, job_file) if client else (None, ())
    _confirm(servers[0], job, erasure, yes)
    if client and erasure.level:
        facts = dataclasses.replace(facts, collectors_refusal=collectors_refusal(client, servers[0], job))
        if not (erasure := authorize(job, facts, request)).level:
            raise InputError(f"Nothing was erased: {erasure.grounds}.")
    gc.freeze()
    gc.enable()
    deliveries = []
    for server in servers:
        progress = ProgressLines(say if len(servers) == 1 else lambda *_: None)
        beat = Heartbeat(client, server.host, progress, lambda: _get_ready_to_sign(issuer))
        # Once the devices are at work, no signal may lose the certificate.
        with catching_interrupts(), captured_log() as logged:
            asked = AuditRequest(
                server, job, erasure, assets, site, observations=observations, against=sale, observer=beat
            )
            with beat:
                record = run_audit(asked)

            from ecoaccel.audit.delivery import Delivery

            delivery = Delivery(record, issuer(), client, log_text=logged.getvalue())
            # Signing hundreds of certificates that go nowhere would only keep a buyer waiting.
            deliveries.append((delivery.deliver(out).record if out or client or not servers[1:] else record, delivery))
            if servers[1:] and is_interrupted():
                raise click.Abort
    sys.exit(_report(deliveries, offer, as_json))


def _report(deliveries: list[tuple[Record, Delivery]], offer: Offer | None, as_json: bool) -> int:
    """Shows the result, and returns the exit code."""
    from ecoaccel.console.report import record_lines

    records = [record for record, _ in deliveries]
    if as_json:
        show_json(records if records[1:] else records[0])
    lines = _offer_lines(offer, records) if offer and records[1:] else record_lines(records[0])
    show([*lines, *dict.fromkeys(line for _, each in deliveries for line in _delivery_lines(each))], to_stderr=as_json)
    for _, delivery in deliveries:
        say(*(f"{'Warning' if delivery.delivered else 'Error'}: {failure}" for failure in delivery.failures))
    unread = offer.unread if offer else []
    say(*(f"{'Error' if each.is_damaged else 'Passed over'}: {each.reason}" for each in unread))
    if any(delivery.failures and not delivery.delivered for _, delivery in deliveries):
        return DeliveryError.exit_code
    if any(each.is_damaged for each in unread):
        return InputError.exit_code
    return 0 if all(record.verdict == "pass" for record in records) else 1


def _offer_lines(offer: Offer, records: list[Record]) -> Iterable[str]:
    from ecoaccel.console.offer import offer_lines

    return offer_lines([(name, record) for (name, _), record in zip(offer.servers, records, strict=True)])


def _assets(job: Job, job_file: Path) -> AssetList | None:
    from ecoaccel.job.assets.reader import assets_for

    return assets_for(job, job_file)


def _offer(reports: tuple[Path, ...]) -> Offer:
    from ecoaccel.evidence.offers.servers import imported_offer

    return imported_offer(reports)


def _server(simulate: str | None, drives: tuple[Path, ...]) -> Server:
    if simulate is not None:
        from ecoaccel.evidence.simulated.server import simulated_server

        FileOf("server").check(Path(simulate))
        return simulated_server(simulate)
    from ecoaccel.audit.live import live_server

    return live_server(drives)


def _confirm(server: Server, job: Job, erasure: Erasure, yes: bool) -> None:
    from ecoaccel.audit.drives.sessions import order_from
    from ecoaccel.console.plan import plan_lines
    from ecoaccel.policy.plan import is_excluded

    drives, order = [slot.drive for slot in server.drives], order_from(job, erasure)
    if server.evidence == "simulated" or not erasure.level:
        return
    say(*plan_lines(server, order, erasure))
    if yes or all(is_excluded(drive, order) for drive in drives):
        return
    click.echo(f"This cannot be undone. Type {_CONFIRMATION} to go on: ", nl=False, err=True)
    if sys.stdin.readline().strip() != _CONFIRMATION:
        raise InputError(f"Nothing was erased, as {_CONFIRMATION} was not typed. Scripts can pass --yes.")


def _get_ready_to_sign(issuer: Callable[[], object]) -> None:
    issuer()
    from ecoaccel.audit import delivery  # noqa: F401
    from ecoaccel.certificate.issue import load_pdf_libraries
    from ecoaccel.console import report  # noqa: F401
    from ecoaccel.policy.rules import rules

    rules()
    load_pdf_libraries()
    # So that neither signing nor the exit has to look through them.
    gc.freeze()


def _delivery_lines(delivery: Delivery) -> list[str]:
    lines = []
    if delivery.collector and delivery.receipt:
        lines.append(f"Uploaded to {delivery.collector.url}, which gave a receipt. {delivery.caveat or ''}".strip())
    if delivery.saved_as:
        lines.append(f"Certificate: {delivery.saved_as}")
    if not lines and not delivery.failures:
        lines.append("Nothing was written. Use --out DIR or --collector URL to keep the certificate.")
    return lines
