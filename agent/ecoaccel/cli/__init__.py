"""The command line. Each command imports what it needs when it runs, so that the others start quickly."""

import importlib
import io
import os
import sys
import traceback
from typing import Any

import click

from ecoaccel import __version__
from ecoaccel.errors import EcoAccelError
from ecoaccel.process.memory_nodes import keep_to_cpu_nodes

_MODULES = {
    "appliance": "appliance",
    "audit": "audit",
    "bmc": "bmc",
    "collector": "collector.administration",
    "doctor": "doctor",
    "estimate": "estimate",
    "explain": "explain",
    "inventory": "inventory",
    "job": "job",
    "keygen": "certificates.keygen",
    "labels": "certificates.resale",
    "split": "certificates.resale",
    "station": "station",
    "verifier": "certificates.resale",
    "verify": "certificates.verify",
}


class _Commands(click.Group):
    """The commands, each loaded from its module when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            # Click suggests a near miss from among the loaded ones.
            self.commands = {name: _load(name) for name in _MODULES}
            return None
        return _load(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EcoAccelError as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(error.exit_code)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception:
            # Python's own exit code, 1, would read as a verdict.
            traceback.print_exc()
            click.echo("Error: this is a fault in EcoAccel. Please report the lines above.", err=True)
            sys.exit(EcoAccelError.exit_code)


def _load(name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return command


@click.group(cls=_Commands)
@click.version_option(__version__, prog_name="EcoAccel")
def main() -> None:
    """Test, sanitize and certify retired GPU servers."""
    # An audit writes nothing that it was not asked to.
    sys.dont_write_bytecode = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Workers are forked, one a device, and a BLAS thread pool would not survive that.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def run() -> None:
    """The program. An audit has closed all that it opened, and leaves without unloading its libraries one by one."""
    keep_to_cpu_nodes()
    try:
        main(prog_name="ecoaccel")
    except SystemExit as ending:
        if sys.argv[1:2] == ["audit"] and isinstance(ending.code, int):
            # Every line was flushed as it was printed.
            os._exit(ending.code)
        raise
