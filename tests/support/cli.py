import json
import subprocess
import sys

ECOACCEL = [sys.executable, "-m", "ecoaccel"]
# The same, but that it prints every step of its progress.
TALKATIVE = [sys.executable, "-c", "import ecoaccel.console.progress as p, ecoaccel.cli as c; p._QUIET_S = 0; c.main()"]


def ecoaccel(*arguments, wrapper=(), **options):
    command = [*map(str, wrapper), *ECOACCEL, *map(str, arguments)]
    options.setdefault("input", "")
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def audit(*arguments, **options):
    """(Exit code, record)."""
    result = ecoaccel("audit", "--json", *arguments, **options)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
