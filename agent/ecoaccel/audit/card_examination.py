"""Everything done to one card, in its own process."""

import secrets

from msgspec.structs import replace

from ecoaccel.audit.events import stage_reporter
from ecoaccel.evidence.server import CardAccess
from ecoaccel.hardware.monitor import CardError, Monitor
from ecoaccel.process.workers import Send
from ecoaccel.record.accelerator import Accelerator, Problem, Xid
from ecoaccel.record.base import SEED_BITS
from ecoaccel.record.reading import WEAR_COUNTERS
from ecoaccel.record.text import printable
from ecoaccel.sanitize.gpu_memory import overwrite_memory
from ecoaccel.stress.engine import Engine
from ecoaccel.stress.gemm import GemmTest
from ecoaccel.stress.sampling import Sampler, probe_clock, summarize

# The same inputs draw the same power, so every card gets the same ones.
_GEMM_SEED = 80088


class CardExamination:
    """Sends the card after every step, so that a crash or a hang loses only the step that it ends."""

    def __init__(self, card: Accelerator, access: CardAccess, gemm_seconds: float, send: Send) -> None:
        self._card, self._access, self._gemm_seconds, self._send = card, access, gemm_seconds, send
        self._begin = stage_reporter(send, card.pci_address or "")

    def run(self, with_tests: bool = True) -> None:
        try:
            self._begin("reading")
            monitor = self._access.open_monitor()
            self._card = monitor.identify(self._card)
            self._update()
            self._update(telemetry=monitor.telemetry())
            if with_tests:
                self._test(monitor)
                self._read_again(monitor)
        except CardError as error:
            self._add_problem(error.problem)

    def _test(self, monitor: Monitor) -> None:
        if self._card.reading("mig_enabled").value or self._card.reading("compute_processes").value:
            self._add_problem(Problem("skipped", "the whole card is not free"))
            return
        try:
            self._begin("preparing")
            engine = self._access.open_engine(self._card)
            self._stress(monitor, engine)
            overwrite = overwrite_memory(engine, secrets.randbits(SEED_BITS), self._begin("memory"))
            self._update(memory_overwrite=overwrite)
        except CardError:
            raise
        except Exception as error:
            # Engines raise their vendor's own errors. The counters, read next, may show the cause.
            self._add_problem(Problem("engine", printable(str(error) or type(error).__name__)))

    def _stress(self, monitor: Monitor, engine: Engine) -> None:
        test = GemmTest(engine, _GEMM_SEED)
        boost = self._card.catalogue.boost_mhz if self._card.catalogue else None
        try:
            probe = probe_clock(monitor, test.light_load, boost or self._card.reading("max_clock_mhz").number)
            with Sampler(monitor) as sampler:
                test.warm_up()
                self._update(gemm=test.run(self._gemm_seconds, self._begin("GEMM")))
        finally:
            if test.wrong_so_far and not self._card.gemm:
                self._add_problem(Problem("wrong", "The GEMM test gave wrong results before it broke off."))
        self._update(load=summarize(probe, sampler.samples, monitor.source))

    def _read_again(self, monitor: Monitor) -> None:
        self._update(xids=tuple(Xid(code, during_test=True) for code in dict.fromkeys(monitor.xids())))
        readings = monitor.telemetry()
        self._update(telemetry_after={name: readings[name] for name in WEAR_COUNTERS if name in readings})

    def _add_problem(self, problem: Problem) -> None:
        self._update(problems=(*self._card.problems, problem))

    def _update(self, **changes: object) -> None:
        self._card = replace(self._card, **changes)
        self._send(self._card)
