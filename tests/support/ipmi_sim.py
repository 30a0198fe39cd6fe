"""OpenIPMI's emulated BMC, on loopback. It has three accounts, of which one is disabled."""

import contextlib
import re
import socket
import subprocess
import time
from typing import NamedTuple

import pytest

from ecoaccel.hardware.host.ipmi import Refused
from tests.support.cli import run

# Sensor type, event type and offset. A supply fails, is unplugged and recovers; then two memory errors and a bus's.
EVENTS = [(0x08, 0x6F, 1), (0x08, 0x6F, 3), (0x08, 0xEF, 1), (0x0C, 0x6F, 1), (0x0C, 0x6F, 0), (0x13, 0x6F, 0x0A)]
_AUTHS = "".join(f"allowed_auths_{who} md5\n" for who in ("callback", "user", "operator", "admin"))


class Ports(NamedTuple):
    lan: int
    guest: int

    @property
    def ipmitool(self):
        return ["ipmitool", "-I", "lan", "-H", "127.0.0.1", "-p", str(self.lan), "-U", "admin", "-P", "test"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


@contextlib.contextmanager
def from_inside(ports):
    """Asks over the system interface, which needs no login, in the framing that QEMU uses for it."""

    def ask(command, data):
        message = bytes([1, command[0] << 2, command[1]]) + data
        message += bytes([-sum(message) & 0xFF])
        link.sendall(re.sub(rb"[\xa0\xa1\xaa]", lambda byte: bytes([0xAA, byte[0][0] | 0x10]), message) + b"\xa0")
        received = b""
        while b"\xa0" not in received:
            received += link.recv(4096) or pytest.fail("ipmi_sim has gone")
        # Its words to the machine itself end in 0xA1.
        frame = received.partition(b"\xa0")[0].rpartition(b"\xa1")[2]
        answer = re.sub(rb"(?s)\xaa(.)", lambda byte: bytes([byte[1][0] & ~0x10]), frame)
        if answer[3]:
            raise Refused(f"code {answer[3]:#04x}", answer[3])
        return answer[4:-1]

    with socket.create_connection(("127.0.0.1", ports.guest), timeout=10) as link:
        yield ask
        # ipmi_sim drops a new connection until it has closed this one.
        link.shutdown(socket.SHUT_WR)
        while link.recv(4096):
            pass


def checking_passwords(ask):
    """ipmi_sim confirms any password that it is asked to test. This confirms only the last that was set."""
    passwords = {}

    def strict(command, data):
        answer = ask(command, data)
        if command == (6, 0x47) and data[1] == 2:
            passwords[data[0]] = data[2:]
        if command == (6, 0x47) and data[1] == 3 and passwords.get(data[0]) != data[2:]:
            raise Refused("code 0x80", 0x80)
        return answer

    return strict


def can_log_in(ports, name):
    command = [name if word == "admin" else word for word in ports.ipmitool]
    return subprocess.run([*command, "-N", "1", "-R", "1", "mc", "info"], capture_output=True).returncode == 0


def seen_by_the_next_owner(ports):
    """The accounts with a name or any rights, and the log, as ipmitool lists them under a new account in slot 9."""
    with from_inside(ports) as ask:
        ask((6, 0x45), b"\x09" + b"admin".ljust(16, b"\0"))
        ask((6, 0x47), b"\x09\x02" + b"test".ljust(16, b"\0"))
        ask((6, 0x43), b"\x91\x09\x04\x0a")
    users = [line.split(",") for line in run(*ports.ipmitool, "-c", "user", "list", "1").splitlines()]
    others = {int(slot): name for slot, name, _, _, messaging, _ in users if name or messaging == "true"}
    assert others.pop(9) == "admin"
    return others, run(*ports.ipmitool, "sel", "list").splitlines()


@contextlib.contextmanager
def emulated_bmc(folder):
    ports = Ports(free_port(), free_port())
    users = {"admin": "true", "old-owner": "true", "retired": "false"}
    (folder / "lan.conf").write_text(
        f'name "bmc"\nset_working_mc 0x20\nstartlan 1\naddr 127.0.0.1 {ports.lan}\npriv_limit admin\n{_AUTHS}'
        f"guid {'a1' * 16}\nendlan\nserial 15 127.0.0.1 {ports.guest} codec VM\nstartnow false\n"
        + "".join(f'user {n} {on} "{name}" "test" admin 10 md5\n' for n, (name, on) in enumerate(users.items(), 2))
    )
    entries = (f"sel_add 0x20 2 0 0 0 0 0x20 0 4 {kind} 1 {event} {offset} 255 255\n" for kind, event, offset in EVENTS)
    (folder / "bmc.emu").write_text(
        "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 0x18 0x9f 0x1291 0xf02\nsel_enable 0x20 1000 0x0a\n"
        f"{''.join(entries)}mc_enable 0x20\n"
    )
    command = ["ipmi_sim", "-n", "-p", "-c", folder / "lan.conf", "-f", folder / "bmc.emu", "-s", folder]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            while subprocess.run([*ports.ipmitool, "mc", "info"], capture_output=True).returncode:
                assert process.poll() is None
                time.sleep(0.2)
            yield ports
        finally:
            process.terminate()
