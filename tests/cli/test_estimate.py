import json

import pytest
from click.testing import CliRunner
from defusedxml import ElementTree
from msgspec.structs import replace

from ecoaccel.cli import main
from ecoaccel.estimate.llm import Decoder, Workload, sustainability_score
from tests.support.records import certify

LLAMA_70B = "layers=80,hidden=8192,kv=1024,ffn=28672,vocabulary=128256,gated=1"


def run(*arguments):
    return CliRunner().invoke(main, ["estimate", *map(str, arguments)])


def estimate(*arguments):
    result = run("--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_avoided_carbon_and_its_sensitivity_match_the_worked_values():
    found = estimate("A100", "--embodied-kg", 148)
    swept = {
        name: {p["value"]: round(p["avoided_kg"], 1) for p in points} for name, points in found["sensitivity"].items()
    }
    assert (round(found["avoided_kg"], 1), swept["temperature_c"][80], swept["years"][7]) == (49.9, 24.6, 19.4)
    assert (swept["embodied_share"][0.5], swept["gamma"][1]) == (24.9, 69.3)


def test_it_says_plainly_when_reuse_emits_more():
    even = estimate("a100", "--country", "GB")["cards"][0]["break_even"]
    assert [round(even[bound]["g_per_kwh"]) for bound in ("compute", "bandwidth")] == [4, 11]
    assert even["compute"]["saved_kg_a_year"] == pytest.approx(-373, abs=2)
    assert "REUSE EMITS MORE" in run("a100", "--country", "FR").output
    assert "REUSE EMITS MORE" not in run("a100", "--grid", 1).output
    assert estimate("a100", "--against", "H100")["cards"][0]["break_even"]["bandwidth"]["g_per_kwh"] is None


def test_a_workload_by_parameters():
    found = estimate(
        "NVIDIA H100 SXM",
        "--parameters",
        "7.3B",
        "--tokens",
        "1,000",
        "--grid",
        400,
        "--cloud",
        "gcp",
        "--accuracy",
        0.5,
    )
    compute, bandwidth = found["cards"][0]["second_life"].values()
    assert (found["workload"]["flops"], compute["tokens_per_second"]) == pytest.approx((1.46e13, 50_000))
    assert compute["co2e_g"] == pytest.approx(0.02 * 700 / 3.6e6 * 1.1 * 400)
    assert compute["carbon_per_accuracy"] == pytest.approx(compute["co2e_g"] / 500)
    assert bandwidth["tokens_per_second"] == pytest.approx(3352 / 14.6)


def test_a_decoders_counts_are_exact():
    plain = Decoder(layers=2, hidden=8, kv=8, ffn=32, vocabulary=0, gated=False)
    assert plain.first_token_flops(5) == 2 * (24 * 5 * 8**2 + 4 * 5**2 * 8)
    steps = sum(plain.next_token_flops(context) for context in range(6, 15))
    assert Workload(plain.weights, 5, 10, plain).flops == plain.first_token_flops(5) + steps
    assert estimate("h100", "--shape", LLAMA_70B)["workload"]["parameters"] == pytest.approx(69.5e9, rel=0.001)


def test_the_sustainability_score():
    assert [round(sustainability_score(kg), 1) for kg in (0, 1e-8, 1e-6, 0.32e-3, 1)] == [10, 10, 6, 1, 1]


def test_a_certificate_gives_its_own_figure_and_a_plot(healthy_record, tmp_path):
    (pdf := tmp_path / "c.pdf").write_bytes(certify(healthy_record, None).pdf)
    found = estimate(pdf, "--plot", tmp_path / "p.svg")
    assert found["avoided_kg"] == pytest.approx(healthy_record.accelerators[0].carbon.avoided_kg, abs=0.02)
    assert "SIMULATED" in "".join(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())
    pdf.write_bytes(certify(replace(healthy_record, verdict="fail"), None).pdf)
    assert (run(pdf).exit_code, "do not follow" in run(pdf).output) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a100 40gb"], "A100 PCIe 40GB, A100 SXM4 40GB"),
        (["nothing.pdf"], "neither a file nor a model"),
        (["a100", "--years", "nan"], "not a number from 0 to 50"),
        (["a100", "--country", "XX"], "no grid figure"),
        (["a100", "--tokens", "5"], "needs a workload"),
        (["a100", "--shape", "layers=2"], "at least layers and hidden"),
        (["a100", "--plot", "x.png"], ".svg or .pdf"),
    ],
)
def test_bad_input(arguments, cause):
    result = run(*arguments)
    assert (result.exit_code, cause in result.output) == (2, True)


def test_a_model_with_few_facts_says_what_cannot_be_given():
    assert "No avoided carbon can be given" in run("Hailo", "--parameters", "fast").output
