"""Reduces three years of one-minute logs for eight cards, in each format, through the command."""

import json
import os
import random
import subprocess
import tempfile
import time
import tomllib
from datetime import UTC, datetime
from pathlib import Path

from tests.support.cli import ECOACCEL

START = int(datetime(2022, 1, 1, tzinfo=UTC).timestamp())
MINUTES = range(START, START + 1096 * 86400, 60)
CARDS = [f"GPU-{n:08x}-1111-2222-3333-444455556666" for n in range(8)]
HEATS = random.Random(1).choices(range(35, 80), k=10007)


def heat(moment, card):
    return HEATS[(moment // 60 + 97 * card) % len(HEATS)]


def nvidia_smi():
    yield "timestamp, name, uuid, temperature.gpu, power.draw [W], utilization.gpu [%]\n"
    for moment in MINUTES:
        stamp = time.strftime("%Y/%m/%d %H:%M:%S", time.gmtime(moment))
        for n, card in enumerate(CARDS):
            yield f"{stamp}.{101 + n}, NVIDIA A100-SXM4-80GB, {card}, {heat(moment, n)}, 251.37 W, 97 %\n"


def grafana():
    yield '"Time",' + ",".join(f'"{card}"' for card in CARDS) + "\n"
    for moment in MINUTES:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))
        yield stamp + "".join(f",{heat(moment, n)} °C" for n in range(8)) + "\n"


def prometheus():
    yield '{"status":"success","data":{"resultType":"matrix","result":['
    for n, card in enumerate(CARDS):
        labels = json.dumps({"__name__": "DCGM_FI_DEV_GPU_TEMP", "UUID": card})
        yield f'{"," * bool(n)}{{"metric":{labels},"values":['
        yield from (f'{"," * (moment > START)}[{moment},"{heat(moment, n)}"]' for moment in MINUTES)
        yield "]}"
    yield "]}}"


def main():
    print(f"History: {len(MINUTES) * len(CARDS):,} samples (target: 60 s and 100 MiB)")
    for lines in (nvidia_smi, prometheus, grafana):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log")
            with log.open("w") as file:
                file.writelines(lines())
            started = time.perf_counter()
            with log.open("rb") as file:
                sum(1 for _ in iter(lambda file=file: file.read(1 << 20), b""))
            reading, started = time.perf_counter() - started, time.perf_counter()
            child = subprocess.Popen([*ECOACCEL, "job", "history", log], stdout=-1, stderr=subprocess.DEVNULL)
            summary = child.stdout.read()
            usage, seconds = os.wait4(child.pid, 0)[2], time.perf_counter() - started
            hours = [
                round(sum(card["hours"]) / (len(MINUTES) / 60), 3)
                for card in tomllib.loads(summary.decode())["history"]
            ]
            assert hours == [1] * 8, hours
            print(
                f"  {lines.__name__:<11}{log.stat().st_size / 1e6:6,.0f} MB to {len(summary):,} bytes "
                f"in {seconds:.1f} s and {usage.ru_maxrss / 1024:.0f} MiB; reading alone takes {reading:.1f} s"
            )


if __name__ == "__main__":
    main()
