"""Facts per model, from models.toml."""

import functools
import tomllib
from importlib import resources

import msgspec

from ecoaccel.record.accelerator import Model


@functools.cache
def _by_pci_id() -> dict[str, Model]:
    models: dict[str, Model] = {}
    for name, figures in tomllib.loads(catalogue_text())["models"].items():
        facts = {key: figure["value"] for key, figure in figures.items()}
        model = msgspec.convert({"name": name, **facts}, Model)
        models |= dict.fromkeys(facts["pci_ids"], model)
    return models


def catalogue_text() -> str:
    return resources.files(__name__).joinpath("models.toml").read_text(encoding="utf-8")


def model_for(pci_id: str | None) -> Model | None:
    """`pci_id` is vendor:device, as in 10de:2330. Names are never matched: sellers and drivers vary them."""
    return _by_pci_id().get(pci_id or "")


def pci_id_for(name: str) -> str | None:
    return next((pci_id for pci_id, model in _by_pci_id().items() if model.name == name), None)


def models() -> list[Model]:
    return list({model.name: model for model in _by_pci_id().values()}.values())
