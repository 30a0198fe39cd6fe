import time
from pathlib import Path

import click

from ecoaccel.cli.common import say


@click.command(hidden=True)
def appliance() -> None:
    """What the image runs at boot."""
    from ecoaccel.audit.handover import Handover
    from ecoaccel.audit.live import live_server
    from ecoaccel.audit.pipeline import run_audit
    from ecoaccel.certificate.issue import load_pdf_libraries
    from ecoaccel.console.progress import ProgressLines
    from ecoaccel.console.report import record_lines
    from ecoaccel.delivery.client import CollectorClient, backoff
    from ecoaccel.delivery.connection import CollectorAddress
    from ecoaccel.evidence.simulated.server import simulated_server
    from ecoaccel.job.authority import Circumstances, authorise
    from ecoaccel.job.job import Job, parse_job
    from ecoaccel.job.kernel_line import kernel_settings
    from ecoaccel.record.drive import Erasure

    settings = kernel_settings()
    client = None
    if "collector" in settings:
        address = CollectorAddress.parse(settings["collector"], settings.get("fingerprint"), settings.get("token"))
        client = CollectorClient(address, attempts=1000)
    server = simulated_server(settings["simulate"]) if "simulate" in settings else live_server()
    job, erasure = Job(), Erasure()
    if client:
        assignment = client.assignment(server.host)
        job = parse_job(assignment.job, "The collector's job") if assignment.job else job
        facts = Circumstances(
            server.host, assignment.time, bool(server.cards), settings.get("drives"), assignment.erased_before
        )
        erasure = authorise(job, facts)
    say("EcoAccel: the audit has started.")
    handover = Handover(run_audit(server, job, ProgressLines(say), load_pdf_libraries, erasure), collector=client)
    say(*record_lines(handover.record))
    for wait in backoff():
        handover.deliver(Path("/run/ecoaccel"))
        if handover.receipt or not client:
            break
        say(*handover.failures, "RAM holds the only copy: leave the server on. Trying again.")
        time.sleep(wait)
    say("EcoAccel: delivered." if handover.receipt else "EcoAccel: no collector is named, so nothing was delivered.")
