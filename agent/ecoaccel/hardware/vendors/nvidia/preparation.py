"""The only changes ever made to a card, and only when the job sets `prepare_cards`."""

import subprocess

from ecoaccel.record.accelerator import Accelerator
from ecoaccel.record.text import printable

_SECONDS = 180
_PENDING = ("remap_pending", "retirement_pending", "repair_pending")


def prepare_nvidia(card: Accelerator) -> tuple[str, ...]:
    """Says what it did. NVML has no call that resets a card, so this goes through nvidia-smi."""
    has_mig, has_pending = card.reading("mig_enabled").value, any(card.reading(name).value for name in _PENDING)
    if card.reading("compute_processes").value or not (has_mig or has_pending):
        return ()
    done = []
    if has_mig:
        failure = _nvidia_smi(card, "--multi-instance-gpu=0")
        done.append(f"MIG could not be turned off: {failure}" if failure else "MIG was turned off.")
    # Before Hopper, a change of MIG mode too waits for a reset.
    failure = _nvidia_smi(card, "--gpu-reset")
    why = "to apply a pending remap" if has_pending else "to apply that"
    done.append(f"The card could not be reset {why}: {failure}" if failure else f"The card was reset {why}.")
    corrected, uncorrected = (card.reading(f"ecc_{kind}_volatile").value for kind in ("correctable", "uncorrectable"))
    if not failure and (corrected or uncorrected):
        done.append(
            f"Before the reset, this boot had seen {corrected} correctable and {uncorrected} uncorrectable errors."
        )
    return tuple(done)


def _nvidia_smi(card: Accelerator, option: str) -> str | None:
    """Returns why it failed, if it did."""
    try:
        result = subprocess.run(
            ["nvidia-smi", f"--id={card.pci_address}", option], capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return printable(str(error))
    said = printable((result.stdout + result.stderr).decode(errors="replace"), 200)
    return (said or f"exit code {result.returncode}") if result.returncode else None
