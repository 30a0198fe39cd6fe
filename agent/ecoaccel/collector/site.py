"""A collector's folder: its authority and its database."""

from pathlib import Path

from ecoaccel.certificate.authority import CERTIFICATE_FILE, KEY_FILE, create_authority, load_authority
from ecoaccel.certificate.keys import Signer, chain_pem
from ecoaccel.collector.intake import Intake
from ecoaccel.collector.store import Store
from ecoaccel.errors import InputError
from ecoaccel.files import write_durably


def open_site(folder: Path, adopt: Path | None = None) -> Intake:
    """Makes whatever is missing. `adopt` is an authority from `keygen`, to use in place of a new one."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Intake(_authority(folder, adopt), Store(folder))
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from None


def _authority(folder: Path, adopt: Path | None) -> Signer:
    existing = load_authority(folder) if (folder / CERTIFICATE_FILE).exists() else None
    if adopt is None:
        return existing or create_authority(folder)
    adopted = load_authority(adopt)
    if existing is None:
        write_durably(folder / KEY_FILE, adopted.key_pem(), mode=0o600)
        write_durably(folder / CERTIFICATE_FILE, chain_pem(adopted.chain).encode())
    elif existing.chain != adopted.chain:
        raise InputError(f"{folder} already has another authority than {adopt}. Name a new folder with --data.")
    return adopted
