"""Examines every device of a server at once, and makes the record."""

import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ecoaccel import __version__
from ecoaccel.assess.assets import reconcile
from ecoaccel.assess.findings import hard_failures
from ecoaccel.assess.modules import into_modules
from ecoaccel.assess.server import assess_server
from ecoaccel.audit.card_examination import CardExamination
from ecoaccel.audit.card_messages import updated_card
from ecoaccel.audit.drive_speed import read_speeds
from ecoaccel.audit.drives import drive_task, order_from, surveyed, updated_drive
from ecoaccel.audit.events import Progress, Watcher
from ecoaccel.audit.inventory import prepared
from ecoaccel.audit.peers import peers_of
from ecoaccel.evidence.server import CardAccess, Server
from ecoaccel.hardware.sysfs import attribute
from ecoaccel.job.assets import Asset
from ecoaccel.job.job import Job
from ecoaccel.process.workers import Ended, Send, Task, Workers
from ecoaccel.record.accelerator import Accelerator, Test
from ecoaccel.record.drive import Drive, Erasure
from ecoaccel.record.policy import Policy
from ecoaccel.record.record import Record, Tool, now
from ecoaccel.record.surroundings import Feed
from ecoaccel.record.wording import data_text
from ecoaccel.sanitize.plan import as_excluded, plan_for

_NO_ERASE = Erasure()
_IMAGE_HASH = Path("/run/ecoaccel-boot/root.sha256")


def run_audit(
    server: Server,
    job: Job,
    watch: Watcher,
    meanwhile: Callable[[], object] = lambda: None,
    erasure: Erasure = _NO_ERASE,
    assets: Sequence[Asset] | None = None,
    pulse: Callable[[], None] = lambda: None,
) -> Record:
    """`meanwhile` runs once the devices are at work: the place to load slow libraries."""
    started_at = now()
    server, order = surveyed(server), order_from(job, erasure)
    if job.prepare_cards:
        server = prepared(server)
    test: Test = "quick" if job.mode == "quick" else "full"
    ours = [slot for slot in server.drives if plan_for(slot.drive, order).action != "exclude"]
    feed = Feed(reads=read_speeds(ours, watch), needed=job.data_rate_gb_per_s) if ours and server.cards else None
    cards = [slot.card for slot in server.cards]
    drives = [slot.drive for slot in server.drives]
    card_tasks = {
        index: _card_task(slot.card, slot.access, job.policy, test)
        for index, slot in enumerate(server.cards)
        if slot.access
    }
    drive_tasks = {
        index: drive_task(slot, job, erasure, server.host)
        for index, slot in enumerate(server.drives)
        if plan_for(slot.drive, order).action != "exclude"
    }
    index_of_task = [*card_tasks, *drive_tasks]
    with Workers([*card_tasks.values(), *drive_tasks.values()]) as workers:
        for index in card_tasks:
            watch(Progress(cards[index].pci_address or "", "starting", serial=cards[index].serial))
        for index in drive_tasks:
            watch(Progress(drives[index].name, "starting", serial=drives[index].serial))
        for card in (card for index, card in enumerate(cards) if index not in card_tasks):
            watch(_card_ended(card, job.policy))
        meanwhile()
        for task, message in workers.messages(pulse):
            index = index_of_task[task]
            if isinstance(message, Progress):
                watch(message)
            elif task < len(card_tasks):
                cards[index] = updated_card(cards[index], message)
            else:
                drives[index] = updated_drive(drives[index], message)
            if isinstance(message, Ended):
                watch(_card_ended(cards[index], job.policy) if task < len(card_tasks) else _drive_ended(drives[index]))
    peers = peers_of(server, cards)
    # A drive that turns out to be in use halfway through has been written to, and must stay in the record.
    excluded = [drive for drive in drives if plan_for(drive, order).action == "exclude" and not drive.sanitization]
    record = Record(
        schema="ecoaccel/1",
        id=str(uuid.uuid4()),
        evidence=server.evidence,
        origin=server.origin,
        verdict="incomplete",
        hardware_verdict="incomplete",
        data_verdict="incomplete",
        notes=server.notes,
        started_at=started_at,
        finished_at=now(),
        tool=Tool(version=__version__, image_sha256=attribute(_IMAGE_HASH)),
        host=server.host,
        job=job.facts(),
        policy=job.policy,
        accelerators=into_modules([slot.afterwards(card) for slot, card in zip(server.cards, cards, strict=True)]),
        drives=tuple(drive for drive in drives if drive not in excluded),
        excluded_drives=tuple(map(as_excluded, excluded)),
        erasure=erasure,
        blind_spots=server.blind_spots,
        unsanitized_stores=server.unsanitized_stores,
        not_examined=server.not_examined,
        parts=server.parts,
        peers=peers,
        feed=feed,
    )
    return assess_server(replace(record, assets=reconcile(record, assets)) if assets else record)


def _card_task(card: Accelerator, access: CardAccess, policy: Policy, test: Test) -> Task:
    def work(send: Send) -> None:
        CardExamination(card, access, policy, send).run(test)

    allowance = policy.card_deadline_seconds
    seconds = policy.quick_seconds if test == "quick" else policy.full_seconds + policy.retention_seconds
    return Task(work, min(allowance, access.deadline_s or allowance) + seconds)


def _card_ended(card: Accelerator, policy: Policy) -> Progress:
    """Its grade waits for the other cards, but a fault need not."""
    address = card.pci_address or ""
    if failure := next(hard_failures(card, policy), None):
        return Progress(address, failure, 1, serial=card.serial, verdict="fail")
    if card.problems:
        return Progress(address, card.problems[0].detail, 1, serial=card.serial, verdict="incomplete")
    return Progress(address, "tested", 1, serial=card.serial)


def _drive_ended(drive: Drive) -> Progress:
    return Progress(drive.name, next(iter(drive.reasons), data_text(drive)), 1, verdict=drive.verdict)
