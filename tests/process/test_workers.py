import os
import signal
import time

import pytest

from ecoaccel.process.workers import Ended, Task, Workers


def outcomes(*tasks):
    received = [[] for _ in tasks]
    with Workers(tasks) as workers:
        for index, message in workers.messages():
            received[index].append(message)
    return received


def test_a_crash_an_error_and_a_hang_keep_what_was_sent_and_stop_nothing_else():
    def after_sending(action):
        return lambda send: (send(os.getpid()), action())

    killed, raised, hung, fine = outcomes(
        Task(after_sending(lambda: os.kill(os.getpid(), signal.SIGKILL)), 60),
        Task(after_sending(lambda: 1 / 0), 60),
        Task(after_sending(lambda: os.kill(os.getpid(), signal.SIGSTOP)), 2),
        Task(lambda send: send(b"x" * 3_000_000), 60),
    )
    assert killed[1:] == [Ended("crashed", "Killed")]
    assert raised[1:] == [Ended("crashed", "ZeroDivisionError: division by zero")]
    assert hung[1:] == [Ended("timed_out", "no answer within 2 s")]
    assert fine == [b"x" * 3_000_000, Ended("finished")]
    for pid, *_ in (killed, raised, hung):
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_an_exit_with_status_zero_is_not_success():
    assert outcomes(Task(lambda _: os._exit(0), 60))[0][0].how == "crashed"


def test_only_a_renewed_deadline_is_put_off_by_messages():
    def chatter(send):
        for _ in range(60):
            send("busy")
            time.sleep(0.05)

    fixed, renewed = outcomes(Task(chatter, 1.5), Task(chatter, 1.5, renewed=True))
    assert (fixed[-1].how, renewed[-1].how) == ("timed_out", "finished")
