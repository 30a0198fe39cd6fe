from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ecoaccel.cli.common import PATH, say, show, show_json
from ecoaccel.errors import DeliveryError, InputError

if TYPE_CHECKING:
    from ecoaccel.audit.handover import Handover
    from ecoaccel.certificate.keys import Signer
    from ecoaccel.delivery.client import CollectorClient
    from ecoaccel.evidence.server import Server


@click.command()
@click.option("--job", "job_file", metavar="FILE", type=PATH, help="The job: customer, lot, operator and more.")
@click.option("--out", metavar="DIR", type=PATH, help="Write the PDF and the envelope here.")
@click.option("--key", metavar="DIR", type=PATH, help="Sign under this authority, from `keygen`.")
@click.option("--collector", metavar="URL", help="Upload to this collector.")
@click.option("--token", envvar="ECOACCEL_TOKEN", show_envvar=True, help="The collector's job token.")
@click.option("--fingerprint", metavar="SHA256", help="The collector's authority.  [default: that of --key]")
@click.option("--mode", type=click.Choice(["quick", "full", "auto"]), help="[default: the job's, or quick]")
@click.option("--simulate", metavar="SERVER", help="a100, rtx4090, mi250x, hgx-h100, worn, or a TOML file.")
@click.option("--from", "report", metavar="FILE", type=PATH, help="Desk-check a seller's nvidia-smi report.")
@click.option("--drive", "drives", metavar="PATH", type=PATH, multiple=True, help="Handle only the drives named.")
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
    report: Path | None,
    drives: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Test this server and certify it.

    Exits 0 for pass, 1 for fail or incomplete, 2 for bad input, 3 if no destination took the
    certificate, and 4 for an error of EcoAccel's own.
    """
    from msgspec.structs import replace

    from ecoaccel.audit.pipeline import run_audit
    from ecoaccel.console.progress import ProgressLines
    from ecoaccel.console.report import record_lines
    from ecoaccel.job.job import Job, read_job

    if sum(option not in (None, ()) for option in (simulate, report, drives)) > 1:
        raise InputError("Give only one of --simulate, --from and --drive.")
    job = read_job(job_file) if job_file else Job()
    job = replace(job, mode=mode or job.mode)
    issuer = _issuer(key) if key else None
    client = None if collector is None else _client(collector, fingerprint, token, issuer)
    record = run_audit(_server(simulate, report, drives), job, ProgressLines(say), _load_signing_libraries)

    from ecoaccel.audit.handover import Handover

    handover = Handover(record, issuer, client)
    record = handover.deliver(out).record
    if as_json:
        show_json(record)
    show([*record_lines(record), *_delivery_lines(handover)], to_stderr=as_json)
    say(*(f"{'Warning' if handover.delivered else 'Error'}: {failure}" for failure in handover.failures))
    if handover.failures and not handover.delivered:
        sys.exit(DeliveryError.exit_code)
    sys.exit(0 if record.verdict == "pass" else 1)


def _server(simulate: str | None, report: Path | None, drives: tuple[Path, ...]) -> Server:
    if simulate is not None:
        from ecoaccel.evidence.simulated.server import simulated_server

        return simulated_server(simulate)
    if report:
        from ecoaccel.evidence.reports.server import imported_server

        return imported_server(report)
    from ecoaccel.audit.live import live_server

    return live_server(drives)


def _issuer(folder: Path) -> Signer:
    from ecoaccel.certificate.authority import load_authority

    return load_authority(folder)


def _client(url: str, fingerprint: str | None, token: str | None, issuer: Signer | None) -> CollectorClient:
    from ecoaccel.certificate import keys
    from ecoaccel.delivery.client import CollectorClient
    from ecoaccel.delivery.connection import CollectorAddress

    if fingerprint is None and issuer:
        fingerprint = keys.fingerprint(issuer.chain[-1])
    return CollectorClient(CollectorAddress.parse(url, fingerprint, token))


def _load_signing_libraries() -> None:
    from ecoaccel.audit import handover  # noqa: F401
    from ecoaccel.certificate.issue import load_pdf_libraries

    load_pdf_libraries()


def _delivery_lines(handover: Handover) -> list[str]:
    lines = []
    if handover.collector and handover.receipt:
        lines.append(f"Uploaded to {handover.collector.url}, which gave a receipt.")
    if handover.saved_as:
        lines.append(f"Certificate: {handover.saved_as}")
    if not lines and not handover.failures:
        lines.append("Nothing was written. Use --out DIR or --collector URL to keep the certificate.")
    return lines
