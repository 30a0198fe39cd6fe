"""Facts per model, from models.toml."""

import functools
import re
import tomllib
from importlib import resources

import msgspec

from ecoaccel.record.accelerator import Model

_HEADING = re.compile(r'\[models\."(.+)"\]')


def catalogue_text() -> str:
    return resources.files(__name__).joinpath("models.toml").read_text(encoding="utf-8")


def model_for(pci_id: str | None) -> Model | None:
    """`pci_id` is vendor:device, as in 10de:2330. Names are never matched: sellers and drivers vary them."""
    if not re.fullmatch(r"\w{4}:\w{4}", pci_id or ""):
        return None
    return next((_entry(name)[0] for name, text in _tables().items() if f'"{pci_id}"' in text), None)


def pci_id_for(name: str) -> str | None:
    return _entry(name)[1] if name in _tables() else None


def models() -> list[Model]:
    return [_entry(name)[0] for name in _tables()]


@functools.cache
def _tables() -> dict[str, str]:
    """Each model's text. Parsing them all would slow every start."""
    _, *parts = _HEADING.split(catalogue_text())
    return dict(zip(parts[::2], parts[1::2], strict=True))


@functools.cache
def _entry(name: str) -> tuple[Model, str]:
    """The model, and its first PCI id."""
    facts = {key: figure["value"] for key, figure in tomllib.loads(_tables()[name]).items()}
    return msgspec.convert({"name": name, **facts}, Model), facts["pci_ids"][0]
