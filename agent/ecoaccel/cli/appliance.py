import click


@click.command(hidden=True)
def appliance() -> None:
    """What the image runs at boot."""
    from pathlib import Path

    from ecoaccel.appliance.commands import operate
    from ecoaccel.errors import InputError

    # Elsewhere, it would take over the consoles and could erase drives that nobody named.
    if not Path("/run/ecoaccel-boot/root.sha256").exists():
        raise InputError("This command runs only in the image. Use `ecoaccel audit`.")
    operate()
