"""Erasing outside the image. Every device here is a loop device that the test made."""

import contextlib
import json
import os

import pytest

from tests.support.cli import audit, ecoaccel, run
from tests.support.guest import digest

pytestmark = pytest.mark.system

SIZE = 48 << 20


@pytest.fixture
def loop(tmp_path):
    """Makes (backing file, loop device), full of data, after `prepare` has had the file."""
    with contextlib.ExitStack() as cleanup:

        def make(*options, prepare=None):
            backing = tmp_path / f"disk{len(list(tmp_path.glob('disk*')))}"
            backing.write_bytes(b"Customer secret " * (SIZE // 16))
            if prepare:
                prepare(backing)
            device = run("losetup", "--find", "--show", *options, backing).strip()
            cleanup.callback(run, "losetup", "--detach", device)
            return backing, device

        yield make


def test_only_named_drives_are_erased_and_only_when_confirmed(loop, tmp_path):
    (named, device), (other, _) = loop("--sector-size", "4096"), loop()
    before = digest(named)
    erase = ("audit", "--drive", device, "--erase", "clear")
    assert ecoaccel(*erase).returncode == ecoaccel(*erase, input="yes\n").returncode == 2
    assert ecoaccel(*erase, "--yes", "--out", named / "x").returncode == 3
    assert "ERASE by Overwrite, one pass (Clear)" in ecoaccel(*erase, "--yes", "--dry-run").stdout
    assert audit("--drive", device)[1]["drives"][0]["verdict"] == "fail"
    assert audit("--drive", device, "--erase", "purge", "--yes")[1]["drives"][0]["level"] is None
    (tmp_path / "expired.toml").write_text("expires = 2020-01-01")
    assert ecoaccel(*erase, "--yes", "--job", tmp_path / "expired.toml").returncode == 2
    assert digest(named) == before

    _, record = audit(*erase[1:], input="ERASE\n")
    (drive,) = record["drives"]
    assert (record["data_verdict"], drive["level"], drive["technique"]) == ("pass", "clear", "overwrite")
    assert (drive["sanitization"]["validation"], drive["sector_bytes"]) == ("pending", 4096)
    assert (named.read_bytes(), digest(other)) == (bytes(SIZE), before)


def labelled_partition(backing):
    run("sfdisk", "-q", backing, input="label: dos\nstart=2048\n")
    run("mkfs.vfat", "--offset", "2048", "-n", "ECOACCEL", backing)


def named_partition(backing):
    run("sfdisk", "-q", backing, input="label: gpt\nstart=2048, name=ECOACCEL\n")


def test_sticks_and_drives_in_use_are_never_erased(loop, tmp_path):
    sticks = [loop(prepare=prepare) for prepare in (labelled_partition, named_partition)]
    held, mounted = loop(), loop(prepare=lambda backing: run("mkfs.ext4", "-q", backing))
    protected = loop("--read-only")
    disks = [*sticks, held, mounted, protected]
    (tmp_path / "mount").mkdir()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.close, os.open(held[1], os.O_RDONLY | os.O_EXCL))
        run("mount", "-o", "ro", mounted[1], tmp_path / "mount")
        cleanup.callback(run, "umount", tmp_path / "mount")
        before = [digest(backing) for backing, _ in disks]
        code, record = audit(*(f"--drive={device}" for _, device in disks), "--erase", "clear", "--yes")
    assert [digest(backing) for backing, _ in disks] == before
    reasons = {f"/dev/{drive['name']}": drive["reason"] for drive in record["excluded_drives"]}
    assert [reasons[device][:13] for _, device in disks[:4]] == ["a report stic"] * 2 + ["it is mounted"] * 2
    assert (code, [drive["verdict"] for drive in record["drives"]]) == (1, ["fail"])
    assert "write-protected" in json.dumps(record["drives"])
