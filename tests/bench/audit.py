"""Simulated audits and the commands around them, each beside its reference."""

import compileall
import os

from ecoaccel.audit.request import AuditRequest

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import io
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import ecoaccel
from ecoaccel.audit.delivery import Delivery
from ecoaccel.audit.pipeline import run_audit
from ecoaccel.certificate.authority import create_authority, load_authority
from ecoaccel.certificate.issue import load_pdf_libraries
from ecoaccel.evidence.simulated.server import simulated_server
from ecoaccel.job.job import Job
from tests.support.cli import TALKATIVE, run
from tests.support.oversized import CASES, prepare

COMMAND = str(Path(sys.executable).with_name("ecoaccel"))
WINDOW = Job().policy_in_force.quick_seconds
CARD_MB = 0.524
# Each stage ends at the first line of progress that holds these words.
STAGES = {"start-up": "starting", "reading, set-up and GEMM": "bandwidth", "memory and links": "tested"}


def row(label, figure, reference=""):
    print(f"  {label:<44}{figure:<24}{reference}", flush=True)


def timed(action, runs):
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return seconds


def spread(seconds):
    return f"{statistics.fmean(seconds):.3f} s, sd {statistics.stdev(seconds):.3f}"


def whole_process(server, folder, runs):
    return timed(lambda: run(COMMAND, *arguments(server, folder)), runs)


def arguments(server, folder):
    return ["audit", "--simulate", server, "--key", folder / "site", "--out", folder / "out"]


def by_stage(folder, runs):
    stages = defaultdict(list)

    def once():
        command = [*TALKATIVE, *arguments("a100", folder)]
        started, ends = time.perf_counter(), {}
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr:
                for stage in (stage for stage, words in STAGES.items() if words in line):
                    ends.setdefault(stage, time.perf_counter())
        assert process.returncode == 0
        marks = [started, *map(ends.get, STAGES), time.perf_counter()]
        for stage, (start, end) in zip(
            [*STAGES, "PDF, signing, saving and exit"], itertools.pairwise(marks), strict=True
        ):
            stages[stage].append(end - start)

    timed(once, runs)
    return stages


def audit_loaded(server, authority):
    record = run_audit(AuditRequest(simulated_server(server), Job()))
    assert record.verdict == "pass"
    return Delivery(record, authority).certificate()


def megabytes(pid, field):
    """Over a process and its children."""
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024 / 1e6
    return own + sum(megabytes(child, field) for child in children)


def memory(server, folder):
    """PSS added to a fresh, loaded agent, and the peak of its processes' RSS added up."""
    command = [sys.executable, "-m", "tests.bench.audit", server, folder / "site"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        agent.stdout.readline()
        loaded = pss = megabytes(agent.pid, "Pss")
        rss = 0
        agent.stdin.close()
        while agent.poll() is None:
            pss, rss = max(pss, megabytes(agent.pid, "Pss")), max(rss, megabytes(agent.pid, "Rss"))
            time.sleep(0.005)
    assert agent.returncode == 0
    return pss - loaded, loaded, rss


def audits(folder):
    one = whole_process("a100", folder, 50)
    row("One card, whole process, 50 runs", spread(one), f"{statistics.fmean(one) / WINDOW:.3f} windows (target 1.18)")
    for stage, seconds in by_stage(folder, 20).items():
        row(f"  {stage}", spread(seconds))
    # Here, as the agent whose memory is measured is this module too.
    from pypdf import PdfReader

    load_pdf_libraries()
    authority = load_authority(folder / "site")
    loaded = timed(lambda: audit_loaded("a100", authority), 10)
    row("One card, libraries loaded", spread(loaded), f"{statistics.fmean(loaded) / WINDOW:.3f} windows (target 1.10)")
    eight = whole_process("hgx-h100", folder, 10)
    row(
        "8 cards, whole process",
        spread(eight),
        f"{statistics.fmean(eight) / statistics.fmean(one):.3f} of one (target 1.15)",
    )
    (many := folder / "many.toml").write_text('[[cards]]\nmodel = "H100 PCIe"\ncount = 80\n[[drives]]\n')
    eighty = whole_process(many, folder, 3)
    row(
        "80 cards, whole process",
        spread(eighty),
        f"{statistics.fmean(eighty) / statistics.fmean(eight):.2f} of 8 (target 10)",
    )
    record = audit_loaded("hgx-h100", authority).record
    signing = timed(lambda: Delivery(record, authority).certificate(), 20)
    row("PDF, envelope and signatures for 8 cards", spread(signing), "(target 0.186 s)")
    pages = PdfReader(io.BytesIO(Delivery(record, authority).certificate().pdf)).pages
    row("Pages of that PDF", str(len(pages)), "(target 10)")
    added, loaded_mb, rss = memory("a100", folder)
    row(
        "PSS that one card's audit adds",
        f"{added - CARD_MB:.1f} MB",
        f"to {loaded_mb:.0f} MB (target 18.4); peak RSS {rss:.0f} MB",
    )
    added_8, added_80 = (memory(server, folder)[0] for server in ("hgx-h100", many))
    row(
        "PSS added by 80 cards",
        f"{added_80:.0f} MB",
        f"{added_80 / added_8:.2f} of 8 cards' {added_8:.0f} MB (target 10)",
    )


def commands(folder):
    envelope, trust = min(folder.glob("out/*A100*.dsse.json")), folder / "site/ca.pem"
    lines = {
        "python -c pass": ([sys.executable, "-c", "pass"], None),
        "ecoaccel --help": ([COMMAND, "--help"], 6),
        "verify of an envelope": ([COMMAND, "verify", envelope, "--trust", trust, "--allow-unmeasured"], 15),
    }
    rounds = [[timed(lambda line=line: run(*line), 1)[0] for line, _ in lines.values()] for _ in range(30)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for (label, (_, target)), seconds in zip(lines.items(), medians, strict=True):
        row(label, f"{seconds * 1000:.1f} ms", f"{seconds / medians[0]:.1f} times (target {target})" if target else "")
    seconds, name = max((min(timed(prepare(name, folder), 3)), name) for name in CASES)
    row(f"Slowest of {len(CASES)} refusals past a limit", f"{seconds:.2f} s", f"{name} (target 1 s)")


def main():
    # As an installation would have.
    compileall.compile_dir(Path(ecoaccel.__file__).parent, quiet=1)
    print(f"Audits, simulated, with a GEMM window of {WINDOW} s")
    with tempfile.TemporaryDirectory() as name:
        create_authority(Path(name, "site"), "Target")
        audits(Path(name))
        commands(Path(name))


def be_the_agent(server, site):
    load_pdf_libraries()
    authority = load_authority(Path(site))
    print(flush=True)
    sys.stdin.read()
    audit_loaded(server, authority)


if __name__ == "__main__":
    be_the_agent(*sys.argv[1:]) if sys.argv[1:] else main()
