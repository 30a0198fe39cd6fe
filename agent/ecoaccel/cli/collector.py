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
@click.option("--lot", required=True, help="The lot that the token is good for.")
@click.option("--days", type=click.IntRange(1, 366), default=30, show_default=True, help="How long it lasts.")
def token(data: Path, lot: str, days: int) -> None:
    """Make a job token and print it."""
    from ecoaccel.certificate.keys import fingerprint
    from ecoaccel.collector.site import open_site
    from ecoaccel.record.text import printable

    if not (lot := printable(lot, 200)):
        raise InputError("--lot needs a name.")
    intake = open_site(data)
    made = intake.store.new_token(lot, timedelta(days))
    click.echo(made)
    say(
        "For the image's kernel command line:",
        f"  ecoaccel.collector=https://HOST:PORT ecoaccel.fingerprint={fingerprint(intake.authority.chain[0])}"
        f" ecoaccel.token={made}",
    )
