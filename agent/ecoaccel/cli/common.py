"""What several commands share."""

from collections.abc import Iterable
from pathlib import Path

import click

# What is wrong with a path is said by the code that reads it.
PATH = click.Path(path_type=Path, readable=False)


def say(*lines: str) -> None:
    """Tells the user, on standard error."""
    for line in lines:
        click.echo(line, err=True)


def show(lines: Iterable[str], to_stderr: bool = False) -> None:
    click.echo("\n".join(lines), err=to_stderr)


def show_json(value: object) -> None:
    click.echo(as_json_text(value))


def as_json_text(value: object) -> bytes:
    import msgspec

    return msgspec.json.format(msgspec.json.encode(value))
