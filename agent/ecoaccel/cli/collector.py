from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import click

from ecoaccel.cli.common import PATH, say
from ecoaccel.errors import InputError

_data_option = click.option(
    "--data",
    metavar="DIR",
    type=PATH,
    default="ecoaccel-collector",
    show_default=True,
    help="The collector's folder.",
)


@click.group()
def collector() -> None:
    """Receive and keep certificates."""
    if not all(map(find_spec, ("fastapi", "sqlalchemy", "uvicorn"))):
        raise InputError("The collector is not installed. Install EcoAccel with its `collector` extra.")


@collector.command()
@_data_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8443, show_default=True, help="0 takes a free one.")
@click.option("--key", metavar="DIR", type=PATH, help="Adopt this authority, from `keygen`.")
def serve(data: Path, host: str, port: int, key: Path | None) -> None:
    """Certify agents' keys, store their certificates and give receipts."""
    from ecoaccel.certificate.keys import fingerprint
    from ecoaccel.collector import server
    from ecoaccel.collector.site import open_site

    intake = open_site(data, key)
    listener = server.listen(host, port)
    click.echo(f"Listening on https://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    click.echo(f"Authority: {data / 'ca.pem'}, fingerprint {fingerprint(intake.authority.chain[0])}")
    server.serve(intake, data, listener)


@collector.command()
@_data_option
@click.option("--lot", help="The lot that the token is good for.  [default: the job's]")
@click.option("--job", "job_file", metavar="FILE", type=PATH, help="The job that servers fetch with this token.")
@click.option("--days", type=click.IntRange(1, 366), default=30, show_default=True, help="How long it lasts.")
def token(data: Path, lot: str | None, job_file: Path | None, days: int) -> None:
    """Make a job token and print it."""
    from ecoaccel.certificate.keys import fingerprint
    from ecoaccel.collector.site import open_site
    from ecoaccel.files import read_text
    from ecoaccel.job.job import parse_job
    from ecoaccel.record.text import printable

    text = read_text(job_file, limit_mib=1) if job_file else None
    named = None if text is None else parse_job(text, str(job_file)).lot
    if not (lot := printable(lot or named or "", 200)):
        raise InputError("Name the lot, with --lot or in the job.")
    if named not in (None, lot):
        raise InputError(f"{job_file} is for lot {named}, not {lot}.")
    intake = open_site(data)
    made = intake.store.new_token(lot, timedelta(days), text)
    click.echo(made)
    say(
        "For the image's kernel command line:",
        f"  ecoaccel.collector=https://HOST:PORT ecoaccel.fingerprint={fingerprint(intake.authority.chain[0])}"
        f" ecoaccel.token={made}",
    )


@collector.command()
@_data_option
@click.option("--lot", required=True)
@click.argument("server")
def requeue(data: Path, lot: str, server: str) -> None:
    """Let SERVER (its serial, or its UUID if it has none) be erased again at its next boot."""
    from ecoaccel.collector.site import open_site

    if not open_site(data).store.requeue(lot, server):
        raise InputError(f"{data} holds no erase of {server} in lot {lot} that is still to be requeued.")
    click.echo(f"{server} will be erased again at its next boot, if the job allows it.")
