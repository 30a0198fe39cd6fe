"""A real PostgreSQL server, which listens only on a socket in its own folder."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg


@dataclass
class Postgres:
    folder: Path

    def url(self, name):
        return f"postgresql://ecoaccel@/{name}?host={self.folder}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        # Most sites have a language's collation, under which text sorts otherwise than in SQLite.
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-GB'")
        return self.url(name)


@contextlib.contextmanager
def running_postgres(parent=None):
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    assert installed, "These tests need Debian's postgresql."
    with tempfile.TemporaryDirectory(prefix="ecoaccel-pg-", dir=parent) as name:
        server, options = Postgres(Path(name)), {"cwd": name, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            shutil.chown(name, nobody.pw_uid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        setup = ["--username=ecoaccel", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        subprocess.run([installed[-1] / "initdb", *setup, "data"], check=True, **options)
        command = [installed[-1] / "postgres", "-D", "data", "-k", name, "-h", "", "--log_min_messages=fatal"]
        with subprocess.Popen(command, **options) as process:
            try:
                while subprocess.run([installed[-1] / "pg_isready", "-q", "-d", server.url("postgres")]).returncode:
                    assert process.poll() is None, "PostgreSQL did not start."
                    time.sleep(0.1)
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)
