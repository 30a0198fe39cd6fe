import tomllib

from ecoaccel.catalogue import catalogue_text, model_for

CATALOGUE = tomllib.loads(catalogue_text())


def test_every_figure_has_a_listed_source():
    for name, figures in CATALOGUE["models"].items():
        for key, figure in figures.items():
            assert set() < set(figure["source"].split()) <= CATALOGUE["sources"].keys(), (name, key)


def test_every_pci_id_finds_its_own_model():
    for name, figures in CATALOGUE["models"].items():
        assert {model_for(pci_id).name for pci_id in figures["pci_ids"]["value"]} == {name}
    assert model_for("10de:ffff") is None
