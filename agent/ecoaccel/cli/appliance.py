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
    from ecoaccel.job.job import Job
    from ecoaccel.job.kernel_line import kernel_settings

    settings = kernel_settings()
    client = None
    if "collector" in settings:
        address = CollectorAddress.parse(settings["collector"], settings.get("fingerprint"), settings.get("token"))
        client = CollectorClient(address)
    server = simulated_server(settings["simulate"]) if "simulate" in settings else live_server()
    say("EcoAccel: the audit has started.")
    handover = Handover(run_audit(server, Job(), ProgressLines(say), load_pdf_libraries), collector=client)
    say(*record_lines(handover.record))
    for wait in backoff():
        handover.deliver(Path("/run/ecoaccel"))
        if handover.receipt or not client:
            break
        say(*handover.failures, "RAM holds the only copy: leave the server on. Trying again.")
        time.sleep(wait)
    say("EcoAccel: delivered." if handover.receipt else "EcoAccel: no collector is named, so nothing was delivered.")
