import pytest

from tests.support.fake_drives import SECRET, FakeDrive, FakeNvme, Quiet, run_session

MIB = 1 << 20


def test_one_pass_and_two_for_a_stick():
    for transport, technique in (("sata", "overwrite"), ("usb", "overwrite_twice")):
        fake = FakeDrive(transport=transport, size=9 * MIB + 512)
        drive = run_session(fake, "clear")
        assert (drive.verdict, drive.level, drive.technique, any(fake.content())) == ("pass", "clear", technique, False)


def test_write_errors_are_located_and_passed_over():
    fake = FakeDrive(size=16 * MIB, bad_writes=(9001, 9002, 20001))
    drive = run_session(fake, "clear")
    assert (drive.verdict, drive.level, "Destroy" in drive.reasons[0]) == ("fail", None, True)
    (attempt,) = drive.sanitization.attempts
    assert all(any(o <= s * 512 < o + n for o, n in attempt.unwritable["fake1"]) for s in fake.bad_writes)
    assert sum(length for _, length in attempt.unwritable["fake1"]) <= 2 * 4096
    assert fake.content().count(SECRET) == 3 * 512 // len(SECRET)


def test_read_errors_fail_the_drive():
    drive = run_session(FakeDrive(bad_reads=(3000,)), "clear")
    assert (drive.verdict, drive.sanitization.attempts[0].scans[0].unreadable) == ("fail", ((3000 * 512, 512),))


def test_a_drive_that_drops_writes_fails():
    assert run_session(FakeDrive(drops_writes=True), "clear").verdict == "fail"


def test_a_blank_drive_that_drops_writes_is_not_called_erased():
    fake = FakeDrive(drops_writes=True)
    fake.wipe()
    drive = run_session(fake, "clear")
    assert (drive.verdict, drive.level) == ("incomplete", None)


@pytest.mark.parametrize("stage", ["marking", "overwriting", "verifying"])
def test_a_drive_that_is_pulled_is_incomplete(stage):
    fake = FakeNvme()

    class Pulls(Quiet):
        def begin(self, name):
            fake.gone |= name == stage
            return super().begin(name)

    drive = run_session(fake, "clear", Pulls())
    assert (drive.verdict, drive.level, drive.sanitization.attempts[0].outcome) == ("incomplete", None, "interrupted")


@pytest.mark.parametrize(("verify", "least", "most"), [("sample", 0.1, 0.12), ("full", 1, 1)])
def test_the_job_says_how_much_is_read(verify, least, most):
    (scan,) = run_session(FakeDrive(size=260 * MIB), "clear", verify=verify).sanitization.attempts[0].scans
    assert least <= scan.bytes_read / (260 * MIB) <= most
    assert (scan.seed is None) == (verify == "full")
