from datetime import timedelta
from pathlib import Path

import click

from ecoaccel.cli.common import PATH
from ecoaccel.errors import InputError


@click.group()
def job() -> None:
    """Prepare jobs and sticks."""


@job.command()
@click.argument("file", type=PATH, default="job.toml")
def new(file: Path) -> None:
    """Write a job with every key explained, to FILE (default job.toml)."""
    from ecoaccel.job.job import job_template

    try:
        with file.open("xb") as output:
            output.write(job_template().encode())
    except OSError as error:
        raise InputError(f"{file} cannot be made: {error.strerror}.") from None
    click.echo(f"Wrote {file}. As it stands, it erases nothing.")


@job.command()
@click.argument("job_file", metavar="JOB", type=PATH)
@click.option("--key", metavar="DIR", type=PATH, required=True, help="The site's authority, from `keygen`.")
@click.option("--out", type=PATH, required=True, help="A new image file, or a stick's mounted ECOACCEL folder.")
@click.option("--image", type=PATH, default="mkosi.output/ecoaccel.img", show_default=True, help="The image to copy.")
@click.option("--days", type=click.IntRange(1, 366), default=30, show_default=True, help="The issuing key's life.")
def stick(job_file: Path, key: Path, out: Path, image: Path, days: int) -> None:
    """Put JOB, its asset list and an expiring issuing key on a stick."""
    from ecoaccel.certificate.authority import KEY_FILE, load_authority
    from ecoaccel.certificate.keys import fingerprint
    from ecoaccel.delivery.stick import files_for_stick
    from ecoaccel.delivery.stick_image import make_stick_image
    from ecoaccel.files import read_bytes, write_durably
    from ecoaccel.job.assets import LARGEST_MIB, parse_assets
    from ecoaccel.job.authority import warnings_about
    from ecoaccel.job.job import LARGEST_JOB_MIB, assets_name, read_job

    parsed = read_job(job_file)
    if parsed.lot is None:
        raise InputError(f"{job_file} needs a `lot`: a stick's key is good for one lot only.")
    job_bytes = read_bytes(job_file, LARGEST_JOB_MIB)
    files, issuer = files_for_stick(job_bytes, parsed.lot, load_authority(key), timedelta(days))
    if parsed.assets:
        listed = job_file.parent / parsed.assets
        files[assets_name(parsed.assets)] = read_bytes(listed, LARGEST_MIB)
        click.echo(f"{listed} lists {len(parse_assets(files[assets_name(parsed.assets)], str(listed)))} serials.")
    if not out.is_dir():
        make_stick_image(image, out, files)
    elif (out / KEY_FILE).exists():
        raise InputError(f"{out} holds an authority's own key, so it is no stick.")
    else:
        try:
            for name, data in files.items():
                write_durably(out / name, data, mode=0o600)
        except OSError as error:
            raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    click.echo(f"{out} is ready for lot {parsed.lot}, until {issuer.chain[0].not_valid_after_utc:%Y-%m-%d}.")
    click.echo(f"If the stick is lost, revoke this fingerprint: {fingerprint(issuer.chain[0])}")
    for warning in warnings_about(parsed):
        click.echo(f"Warning: {warning}", err=True)
