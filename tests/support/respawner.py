"""Runs `ecoaccel ARGUMENTS` again each time that it ends, and prints its pid. A fork saves two seconds of imports."""

import os
import sys

import psycopg  # noqa: F401

from ecoaccel.cli import main
from ecoaccel.collector import pxe, server  # noqa: F401

while sys.stdin.readline():
    if (pid := os.fork()) == 0:
        print(os.getpid(), flush=True)
        main(sys.argv[1:])
    os.waitpid(pid, 0)
