import contextlib
import subprocess
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ecoaccel.collector.store import Store
from ecoaccel.delivery.connection import CollectorAddress
from tests.support.cli import ECOACCEL


@dataclass
class Collector:
    data: Path
    url: str
    fingerprint: str
    process: subprocess.Popen

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    def token(self, lot="L1", days=1, job=None):
        return Store(self.data).new_token(lot, timedelta(days), job)

    def address(self, **token):
        return CollectorAddress(self.url, self.fingerprint, self.token(**token))

    def stored(self):
        return Store(self.data).stored()


@contextlib.contextmanager
def running_collector(data, *options, port=0, wrapper=()):
    command = [*wrapper, *ECOACCEL, "collector", "serve", "--data", data, "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, fingerprint = (process.stdout.readline().split()[-1] for _ in range(2))
            yield Collector(data, url, fingerprint, process)
        finally:
            process.terminate()
