"""An estimate in words, with its sensitivity as a table and as bars."""

from collections.abc import Iterator

from ecoaccel.estimate.result import CardEstimate, Estimate, Work
from ecoaccel.record.accelerator import Input
from ecoaccel.record.wording import figure

AXES = {
    "embodied_share": "Embodied carbon, times",
    "gamma": "Gamma",
    "years": "Age, years",
    "temperature_c": "In service at, C",
}
_BAR = 36


def heading(result: Estimate) -> str:
    return ("" if result.evidence in ("measured", "model") else f"{result.evidence.upper()}: ") + result.subject


def estimate_lines(result: Estimate) -> Iterator[str]:
    yield heading(result)
    if result.avoided_kg is None:
        yield f"No avoided carbon can be given: {result.cards[0].embodied_source}. Give --embodied-kg."
    else:
        yield f"Potential avoided manufacturing emissions: {result.avoided_kg:,.1f} kg CO2e"
        yield "Neither an offset nor a reduction: report it apart from the Scope 3 inventory."
    if not result.cards:
        yield "No card passed, so none is credited."
        return
    most = max((point.avoided_kg for points in result.sensitivity.values() for point in points), default=0) or 1
    for name, points in result.sensitivity.items():
        yield f"\n{AXES[name]:<24}{'kg CO2e':>9}"
        yield from (f"  {p.value:<22g}{p.avoided_kg:9,.1f}  {'#' * round(_BAR * p.avoided_kg / most)}" for p in points)
    yield f"\nGrid: {_given(result.grid, 'g/kWh')}"
    if result.workload:
        yield from _work_lines(result.workload)
    for card in result.cards:
        yield from _card_lines(card, result)


def _given(value: Input, unit: str) -> str:
    return f"{figure(value.value)} {unit} ({value.source})"


def _work_lines(work: Work) -> Iterator[str]:
    yield (
        f"Workload: {figure(work.parameters / 1e9)} B parameters, {work.prompt_tokens:,.0f} tokens in and "
        f"{work.tokens:,.0f} out, {work.flops:.3g} FLOPs"
    )
    if work.first_token_flops and work.next_token_flops:
        yield f"  {work.first_token_flops:.4g} for the first token, and {work.next_token_flops:.4g} for the next"
    yield f"  PUE {work.pue:g} ({work.site}), so a corrected {figure(work.corrected_g_per_kwh)} g/kWh"


def _card_lines(card: CardEstimate, result: Estimate) -> Iterator[str]:
    yield f"\n{card.name}: index {card.index:.1f}, {card.remaining_life_years:.1f} years left"
    yield f"  {_given(card.years, 'years')} at {_given(card.temperature_c, 'C')}"
    if card.embodied_kg is not None and card.avoided_kg is not None:
        yield f"  Avoids {card.avoided_kg:,.1f} of {card.embodied_kg:,.1f} kg embodied ({card.embodied_source})"
    if card.tflops:
        yield f"  Throughput: {_given(card.tflops, 'TFLOPS')}"
    for bound, run in card.second_life.items():
        yield (
            f"  Workload if {bound}-bound: {figure(run.tokens_per_second)} tokens/s, "
            f"{figure(run.kwh * 1000)} Wh, {figure(run.co2e_g)} g CO2e"
        )
        if run.carbon_per_accuracy is not None:
            yield (
                f"    {run.carbon_per_accuracy:.3g} kg per accuracy; "
                f"sustainability score {run.sustainability_score:.1f} of 10, for this much work"
            )
    if (card.cards_to_hold_weights or 0) > 1:
        yield f"  The weights need {card.cards_to_hold_weights} such cards. Tokens a second are for each."
    if not card.break_even:
        yield "  Its throughput or power is not known, so it cannot be set against a new card or a workload."
    for bound, even in card.break_even.items():
        limit = "on any grid" if even.g_per_kwh is None else f"below {figure(even.g_per_kwh)} g/kWh"
        outcome = "REUSE EMITS MORE" if even.reuse_emits_more else "Reuse emits less"
        yield (
            f"  {outcome} than a new {result.new_card} on {bound}-bound work here, by "
            f"{figure(abs(even.saved_kg_a_year))} kg a year. It wins {limit}."
        )
