"""Settings on the kernel's command line."""

import shlex
from pathlib import Path

from ecoaccel.errors import InputError

_PREFIX = "ecoaccel."
_LEVELS = ("check", "clear", "purge")
_KEYS = ("collector", "fingerprint", "token", "simulate", "drives")


def kernel_settings(line: str | None = None) -> dict[str, str]:
    if line is None:
        line = Path("/proc/cmdline").read_text(errors="replace")
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters, words.quotes, words.escape = True, "", '"', ""
    try:
        pairs = [word.removeprefix(_PREFIX).partition("=") for word in words if word.startswith(_PREFIX)]
    except ValueError:
        raise InputError("The kernel command line has a quote that is never closed.") from None
    for key, _, _ in pairs:
        if key not in _KEYS:
            raise InputError(f"The kernel command line has no setting {_PREFIX}{key}. It takes: {', '.join(_KEYS)}.")
    levels = [value for key, _, value in pairs if key == "drives"]
    if set(levels) - set(_LEVELS):
        raise InputError(f"{_PREFIX}drives on the kernel command line must be one of {', '.join(_LEVELS)}.")
    # Of several limits, the lowest holds.
    return {key: value for key, _, value in pairs} | ({"drives": min(levels, key=_LEVELS.index)} if levels else {})
