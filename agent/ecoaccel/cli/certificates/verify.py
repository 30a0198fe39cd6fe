"""The `verify` command."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from ecoaccel.cli.common import PATH, FileOf, say, show, show_json
from ecoaccel.errors import InputError, VerificationError

if TYPE_CHECKING:
    from ecoaccel.certificate.acceptance import Acceptance, Verifier
    from ecoaccel.certificate.bundle import BundleCheck


@click.command()
@click.argument("files", metavar="FILE...", type=PATH, nargs=-1, required=True)
@click.option(
    "--trust", "trust_file", metavar="PEM", type=FileOf("authority"), help="The authorities to trust: a site's ca.pem."
)
@click.option("--revoked", metavar="FILE", type=FileOf(), help="Fingerprints of revoked keys, one a line.")
@click.option(
    "--receipt", metavar="FILE", type=FileOf("receipt"), help="The collector's receipt.  [default: the one beside FILE]"
)
@click.option("--allow-unmeasured", is_flag=True, help="Accept simulated and imported evidence.")
@click.option("--standard-policy", is_flag=True, help="Refuse a record whose job changed the policy.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def verify(
    files: tuple[Path, ...],
    trust_file: Path | None,
    revoked: Path | None,
    receipt: Path | None,
    allow_unmeasured: bool,
    standard_policy: bool,
    as_json: bool,
) -> None:
    """Check certificates, as PDFs or envelopes, and lots' bundles and reports, offline.

    A report's totals are recomputed if its bundle is given too. A zip file of certificates is checked as they would be.

    Exits 0 if each is intact, trusted and measured, whatever its verdict; 1 if not; 2 if one is no certificate.
    """
    from ecoaccel.certificate.acceptance import Verifier
    from ecoaccel.certificate.authority import read_certificates
    from ecoaccel.certificate.trust import Trust, read_revoked
    from ecoaccel.record.text import printable

    if receipt and files[1:]:
        raise InputError("--receipt is for one certificate. With several, each takes the receipt that is beside it.")
    trust = Trust(
        read_certificates(trust_file) if trust_file else (), read_revoked(revoked) if revoked else frozenset()
    )
    verifier = Verifier(trust, allow_unmeasured, standard_policy)
    if not files[1:]:
        outcome = _check(files[0], verifier, receipt)
        show_json(outcome.facts) if as_json else show(outcome.lines)
        sys.exit(outcome.exit_code)
    outcomes = _check_together(files, verifier)
    for file, outcome in zip(files, outcomes, strict=True):
        if not as_json and outcome.lines:
            show([f"{printable(str(file))}:", *(f"  {line}" for line in outcome.lines)])
    if as_json:
        show_json([{"file": printable(str(file))} | each.facts for file, each in zip(files, outcomes, strict=True)])
    else:
        show([f"{sum(not each.exit_code for each in outcomes)} of {len(files)} files are accepted."])
    sys.exit(max(each.exit_code for each in outcomes))


class _Outcome(NamedTuple):
    exit_code: int
    facts: dict[str, object]
    lines: list[str]
    content: object = None


def _check_together(files: tuple[Path, ...], verifier: Verifier) -> list[_Outcome]:
    from ecoaccel.certificate.bundle import BundleCheck

    outcomes = [_check_among_others(file, verifier) for file in files]
    bundles = [each.content for each in outcomes if isinstance(each.content, BundleCheck) and not each.exit_code]
    return [_held_against(bundles, each) for each in outcomes]


def _check_among_others(file: Path, verifier: Verifier) -> _Outcome:
    try:
        return _check(file, verifier, None)
    except InputError as error:
        say(f"Error: {error}")
        return _Outcome(error.exit_code, _facts(None) | {"problems": [str(error)]}, [])


def _held_against(bundles: list[BundleCheck], outcome: _Outcome) -> _Outcome:
    """A report, beside the latest bundle of its lot."""
    from ecoaccel.certificate.papers import LotReport
    from ecoaccel.record.text import printable

    if not isinstance(report := outcome.content, LotReport):
        return outcome
    its_own = {each.manifest.sequence: each for each in bundles if each.manifest and each.manifest.lot == report.lot}
    if not its_own:
        return outcome
    problems, remark = its_own[max(its_own)].judgement_of(report)
    *facts, accepted = outcome.lines
    verdict = [printable(f"NOT ACCEPTED: {problem}.") for problem in problems] or [accepted]
    found = {"accepted": not problems, "problems": problems, "remarks": [remark]}
    return _Outcome(int(bool(problems)), outcome.facts | found, [*facts, remark, *verdict])


def _check(file: Path, verifier: Verifier, receipt: Path | None) -> _Outcome:
    from ecoaccel.own_files import kind_of

    kind = kind_of(FileOf("certificate", "bundle", "destruction", "report").check(file))
    if kind in ("destruction", "report"):
        return _check_paper(file, kind, verifier)
    if kind != "certificate" and _starts_as_bundle(file):
        return _check_bundle(file, verifier)
    try:
        acceptance = verifier.accept_file(file, receipt)
    except VerificationError as error:
        line = f"NOT ACCEPTED: {file} is not intact: {error}. Believe nothing that it says."
        return _Outcome(error.exit_code, _facts(None) | {"problems": [str(error)]}, [line])
    return _Outcome(1 if acceptance.objections else 0, _facts(acceptance), list(_lines(acceptance)))


def _starts_as_bundle(path: Path) -> bool:
    from ecoaccel.certificate.bundle import is_bundle

    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return is_bundle(file.read(4), path.name)
    return False


def _check_paper(file: Path, kind: str, verifier: Verifier) -> _Outcome:
    from ecoaccel.certificate.dsse import LARGEST_MIB
    from ecoaccel.certificate.papers import PAPERS, accept_paper
    from ecoaccel.certificate.verification import unseal_apart
    from ecoaccel.files import read_bytes
    from ecoaccel.record.text import printable

    content, noun = PAPERS[kind]
    try:
        paper = accept_paper(read_bytes(file, LARGEST_MIB), str(file), content, verifier, unseal_apart)
    except VerificationError as error:
        return _Outcome(1, {"accepted": False, "problems": [str(error)]}, [printable(f"NOT ACCEPTED: {error}.")])
    lines = [f"{label + ':':10} {printable(text)}" for label, text in paper.facts()]
    lines.append(f"ACCEPTED: {noun}, intact, and signed under a trusted authority.")
    return _Outcome(0, {"accepted": True, "problems": [], kind: paper}, lines, paper)


def _check_bundle(file: Path, verifier: Verifier) -> _Outcome:
    from ecoaccel.certificate.bundle import check_bundle
    from ecoaccel.certificate.verification import unseal_apart
    from ecoaccel.record.text import printable

    result = check_bundle(file, str(file), verifier, unseal_apart)
    lot, problems = result.manifest and result.manifest.lot, result.problems
    facts: dict[str, object] = {**result.tallies, "lot": lot, "accepted": not problems, "problems": problems}
    facts |= {"remarks": result.remarks} if result.remarks else {}
    accepted = "the bundle is whole and trusted" if result.manifest else "each certificate is intact and trusted"
    verdict = [f"NOT ACCEPTED: {problem}." for problem in problems] or [f"ACCEPTED: {accepted}."]
    lines = [*(f"{label}: {text}" for label, text in result.facts()), *result.remarks, *verdict]
    return _Outcome(1 if problems else 0, facts, list(map(printable, lines)), result)


def _facts(acceptance: Acceptance | None) -> dict[str, object]:
    certificate = acceptance and acceptance.certificate
    return {
        "evidence": certificate and certificate.record.evidence,
        "verdict": certificate and certificate.record.verdict,
        "standard_verdict": acceptance.record.standard_verdict if acceptance and acceptance.is_recomputed else None,
        "accepted": bool(acceptance and not acceptance.objections),
        "intact": certificate is not None,
        "trusted": bool(acceptance and acceptance.authority),
        "attestation": acceptance and acceptance.attestation._asdict(),
        "recomputed": bool(acceptance and acceptance.is_recomputed),
        "problems": acceptance and acceptance.problems,
        "worse_today": acceptance.worse_today if acceptance else [],
        "judged_at": acceptance and acceptance.judged_at,
        "receipted": bool(acceptance and acceptance.receipted),
        "record_sha256": certificate and certificate.record_sha256,
        "record": certificate.record if certificate and not certificate.newer_policy else None,
    }


def _lines(acceptance: Acceptance) -> Iterator[str]:
    from ecoaccel.policy import changes_in, current, policy_of
    from ecoaccel.record.text import printable
    from ecoaccel.record.wording import device_of, grade_text, host_line, standard_text, time_text, verdict_text

    certificate, record = acceptance.certificate, acceptance.record
    source = "by the collector's receipt" if acceptance.receipted else "the signer's own word"
    yield f"Evidence: {record.evidence}"
    yield f"Verdict:  {verdict_text(record, record.verdict)}"
    if record.parent and acceptance.is_recomputed:
        yield "Device:   " + printable(f"{device_of(record).model}, serial {device_of(record).serial}")
        yield f"Audited:  {time_text(record.finished_at)}, in the record {printable(record.parent.record_sha256)}"
    else:
        if record.station and record.is_of_one_device:
            yield "Device:   " + printable(f"{device_of(record).model}, serial {device_of(record).serial}")
        yield f"{'Bench: ' if record.station else 'Server:'}   {printable(host_line(record.host))}"
        yield f"Lot:      {printable(record.job.lot or 'none')}"
    yield f"Time:     {time_text(acceptance.judged_at)}, {source}"
    yield f"Record:   SHA-256 {certificate.record_sha256}"
    yield f"Checked:  {'the pages and the record' if certificate.pdf else 'the record alone: this file has no pages'}"
    if acceptance.is_recomputed:
        yield f"Figures:  recomputed from the record's own inputs, by {record.policy.name}"
    if changed := changes_in(policy_of(record.policy)):
        yield f"Policy:   the job changed {', '.join(changed)}"
    for card in record.accelerators:
        if standard := standard_text(card):
            name = printable(card.serial or card.pci_address or "a card")
            yield f"Card:     {name}: {card.verdict}, {grade_text(card.health)}; {standard}"
    yield from (f"Today:    {current().name} would judge it worse: {part}" for part in acceptance.worse_today)
    if acceptance.authority:
        yield f"Signer:   trusted, under {acceptance.authority}"
        yield f"Origin:   {acceptance.attestation.text}"
    if acceptance.regrading:
        yield f"Wear:     {acceptance.regrading}"
    if acceptance.holding:
        yield f"Held:     {acceptance.holding}"
    yield from (f"NOT ACCEPTED: {problem}." for problem in acceptance.problems)
    if not acceptance.objections:
        yield "ACCEPTED: intact, and signed under a trusted authority."
