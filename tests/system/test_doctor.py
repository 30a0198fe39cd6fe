import json

import pytest

from tests.support.cli import ecoaccel

pytestmark = pytest.mark.system


def test_it_names_what_is_missing_for_each_card_and_saves_the_readings(server, tmp_path):
    faults = {2: {"RemappedRows": "segfault"}, 3: {"Handle": "!15"}, 4: {"MigMode": 1}}
    for bus in range(1, 5):
        server.add_nvidia(bus, faults.get(bus))
    result = ecoaccel("doctor", "--save", tmp_path / "report.json", **server.options())
    lines = [line for line in result.stdout.splitlines() if ":00.0" in line]
    assert result.returncode == 1, result.stderr
    expected = [("ok", "cuBLAS starts"), ("MISSING", "crashed"), ("MISSING", "fallen off"), ("MISSING", "Turn it off")]
    assert [(line.split()[0], text in line) for line, (_, text) in zip(lines, expected, strict=True)] == [
        (state, True) for state, _ in expected
    ]
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["accelerators"][0]["telemetry"]["temperature_c"]["value"] == 41
    assert report["raw"]["pci"].count("10de:") == 4
    assert ecoaccel("doctor", "--save", tmp_path / "report.json", **server.options()).returncode == 2


def test_it_says_how_to_get_a_missing_library(server):
    server.add_nvidia(1)
    result = ecoaccel("doctor", **server.options(without=("PYTHONPATH",)))
    assert "install EcoAccel with its `cuda12` extra" in result.stdout
