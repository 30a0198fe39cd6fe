"""Made-up monitoring logs of one card."""

import json
from datetime import UTC, datetime, timedelta

UUID = "GPU-0a1b2c3d-1111-2222-3333-444455556666"
START = datetime(2024, 3, 12, tzinfo=UTC)
# Two days by the hour: 40 C by night and 70 C by day, with six hours missing.
SAMPLES = [(START + timedelta(hours=n), 70 if 8 <= n % 24 < 20 else 40) for n in range(48) if not 26 <= n < 32]
HEADER = "timestamp, name, uuid, temperature.gpu, temperature.memory, power.draw [W]\n"


def smi(samples=SAMPLES, spelling="%Y/%m/%d %H:%M:%S.123", zone=UTC, cell="{}", power="250.5 W"):
    rows = (f"{t.astimezone(zone):{spelling}}, A100, {UUID}, {cell.format(c)}, 95, {power}\n" for t, c in samples)
    return HEADER + "".join(rows)


def grafana(head=f'"Time","{UUID}"', row="{t:%Y-%m-%d %H:%M:%S},{c} °C", samples=SAMPLES):
    return "\n".join([head, *(row.format(t=t, c=c, ms=int(t.timestamp() * 1000), f=c * 1.8 + 32) for t, c in samples)])


def prometheus(*series, samples=SAMPLES):
    values = [[t.timestamp(), str(c)] for t, c in samples]
    result = [{"metric": {"__name__": name, "UUID": UUID, "gpu": "0"}, "values": values} for name in series]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})
