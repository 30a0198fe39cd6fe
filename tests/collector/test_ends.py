"""Every serial can come to an end, and the list, the authority and the hardware name the same servers."""

import csv
import io
import re
import tomllib
import uuid

import pytest
from msgspec.structs import replace

from ecoaccel.delivery import protocol
from tests.support.desk import Agent, ledger_faults, words
from tests.support.fleet import TODAY, audit_of, only_checked, with_card, with_drive, with_failed_drive
from tests.support.records import certify

ANY_SERVER = 'drives = "clear"\nexpires = 2999-01-01\nany_server = true'
HOW = {"method": "Shredded", "day": TODAY, "done_by": "B. Jones", "confirm": "yes"}


def end(desk, serials, how="destroyed", **changes):
    return desk.operator.post("/lots/1/destroy", serials=serials, end=how, **HOW | changes)


def ends(desk):
    rows = csv.DictReader(io.StringIO(desk.operator.get("/lots/1/export.serials.csv").content.decode("utf-8-sig")))
    return {row["serial"]: row["end"] for row in rows}


def allow(desk, *servers):
    desk.set_job(f'drives = "clear"\nexpires = 2999-01-01\nservers = {list(servers)}\n')


def may_erase(desk, server, **more):
    job = tomllib.loads(desk.call(protocol.JOB, {"server": server, **more}).json()["job"])
    return job.get("drives") == "clear" and (job.get("any_server") or server in job.get("servers", ()))


def test_what_no_audit_saw_can_be_found_and_brought_to_an_end(desk):
    desk.set_list(b"Server serial,Serial,Type\nS1,S1-D0,SSD\nS1,DEAD1,SSD\nS2,S2-D0,SSD\nS3,S3-D0,SSD\n")
    desk.upload(audit_of("S1"))
    assert "DEAD1 missing No audit has examined it" in desk.operator.read("/search", q="dead1")
    assert end(desk, "S2", "recycled").status_code == 409
    steps = [("DEAD1", "destroyed"), ("S2-D0", "destroyed"), ("S2", "recycled"), ("S3", "never_received")]
    assert [end(desk, *step).status_code for step in steps] == [303] * 4
    assert ends(desk).items() >= {*steps, ("S3-D0", "never_received"), ("S1", "reused")}
    assert (desk.states(), ledger_faults(desk.site)) == ({"S1": "passed", "S2": "ended", "S3": "ended"}, [])
    paper = desk.operator.get("/lots/1/export.destruction.pdf").content
    assert "Destroyed DEAD1" in desk.operator.do("/verify", {"file": ("d.pdf", paper)})


def test_a_failed_card_that_was_taken_out_is_no_missing_part(desk):
    desk.set_list(b"Server serial,Serial\nS1,S1-G0\nS1,S1-D0\n")
    desk.upload(with_card(audit_of("S1"), wrong=3))
    desk.upload(audit_of("S1", hours_later=1, accelerators=()))
    assert "no end S1" in (work := desk.operator.read("/lots/1/work")) and "missing part S1" not in work
    end(desk, "S1-G0", "recycled")
    assert (ends(desk)["S1-G0"], desk.states()) == ("recycled", {"S1": "passed"})


def test_an_impossible_day_is_refused_and_a_wrong_entry_is_corrected_by_a_later_one(desk):
    desk.upload(with_drive(with_failed_drive(audit_of("S1")), serial="WD WX12 3456"))
    assert "before WD WX12 3456 was last audited" in words(end(desk, "WD WX12 3456", day="2016-01-01"))
    assert "in the future" in words(end(desk, "WD WX12 3456", day="2999-01-01"))
    assert end(desk, "WD WX12 3456").status_code == 303
    paper = desk.operator.get("/lots/1/export.destruction.pdf").content
    desk.operator.do("/lots/1/retractions", entries=2, why="Another drive")
    assert (ends(desk)["WD WX12 3456"], desk.states()) == ("open", {"S1": "needs action"})
    assert "its destruction was taken back" in desk.operator.do("/verify", {"file": ("d.pdf", paper)})
    assert desk.operator.post("/lots/1/retractions", entries=2, why="Again").status_code == 409
    end(desk, "WD WX12 3456", "returned")
    assert (ends(desk)["WD WX12 3456"], ledger_faults(desk.site)) == ("returned", [])


@pytest.mark.parametrize("is_named", [True, False])
def test_a_new_list_withdraws_the_authority_for_what_it_drops(desk, is_named):
    desk.set_list(b"Server serial\nS1\nS2\n")
    allow(desk, "S1", "S2") if is_named else desk.set_job(ANY_SERVER)
    desk.set_list(b"Server serial\nS1\nS3\n")
    assert [bool(may_erase(desk, name)) for name in ("S1", "S2", "S3")] == [True, False, not is_named]
    assert ("It came with a new asset list" in desk.operator.read("/lots/1/erase")) == is_named


@pytest.mark.parametrize(
    ("listed", "own", "chassis"),
    [("4471023", "004471023", None), ("CZ-2931-0ABC", "CZ29310ABC", None), ("CH77", "SYS77", "CH77")],
)
def test_a_near_match_is_erased_only_once_a_person_confirms_it(desk, listed, own, chassis):
    desk.set_list(f"Server serial\n{listed}\n".encode())
    allow(desk, listed)
    assert not may_erase(desk, own, chassis_serial=chassis)
    assert f"The job names {listed}" in desk.operator.read("/lots/1/work")
    [(number,)] = desk.sql("SELECT id FROM servers WHERE own_serial = :own", own=own)
    desk.operator.do("/lots/1/erase/names", servers=number, answer="yes", confirm="L1")
    assert may_erase(desk, own, chassis_serial=chassis)
    assert len(desk.states()) == 1


def test_power_removal_is_recorded_for_all_that_are_scanned_or_for_none(desk):
    for name in ("S1", "S2", "S3"):
        desk.upload(audit_of(name))
    assert desk.operator.post("/lots/1/power", unplugged="S1\nS9").status_code == 400
    assert "unplugged: 2." in desk.operator.do("/lots/1/power", unplugged="s1\r\nS1", servers=2)
    assert [each["power_removed"] for each in desk.lot()["servers"]] == [True, True, False]


@pytest.mark.parametrize("is_named", [True, False])
def test_a_plain_list_of_serials_withdraws_the_authority_too(desk, is_named):
    desk.set_list(b"Serial Number\nS1\nS2\n")
    allow(desk, "S1", "S2") if is_named else desk.set_job(ANY_SERVER)
    assert "may no longer be erased: S2" in desk.set_list(b"Serial Number\nS1\n")
    assert [bool(may_erase(desk, name)) for name in ("S1", "S2")] == [True, False]


def test_only_a_person_can_put_a_dropped_server_back_under_a_job_for_any_server(desk):
    desk.set_list(b"Server serial\nS1\nS2\n")
    desk.set_job(ANY_SERVER)
    desk.set_list(b"Server serial\nS1\n")
    key = re.search(r"only to you. (\w+)", desk.operator.do("/keys", label="ERP", may_create="on"))[1]
    both = {"assets": [{"serial": name, "kind": "server"} for name in ("S1", "S2")]}
    assert desk.client.put("/api/v1/lots/1/assets", json=both, headers={"Authorization": f"Bearer {key}"}).is_success
    assert not may_erase(desk, "S2")
    desk.upload(only_checked(audit_of("S2")))
    assert "taken off the asset list" in desk.operator.read("/lots/1/work")
    desk.set_list(b"Server serial\nS1\nS2\n")
    assert may_erase(desk, "S2")


def test_a_returned_server_is_not_erased_until_that_is_taken_back(desk):
    allow(desk, "S1")
    end(desk, "S1", "returned")
    desk.upload(only_checked(audit_of("S1", hours_later=1)))
    assert not may_erase(desk, "S1") and "returned" in Agent(desk, "S1").permit().json()["refusal"]
    desk.operator.do("/lots/1/retractions", entries=1, why="It is still here")
    assert may_erase(desk, "S1")


@pytest.mark.parametrize("lot", ["L1", "L2"])
def test_a_card_that_is_seen_after_its_destruction_gets_no_label(desk, lot):
    desk.upload(audit_of("S1"))
    end(desk, "S1-G0")
    desk.upload(audit_of("S1", lot=lot, hours_later=1))
    label = f"/devices/{desk.device('S1-G0')}/label"
    assert (ends(desk)["S1-G0"], "recorded as destroyed" in words(desk.operator.get(label))) == ("open", True)
    desk.operator.do("/lots/1/retractions", entries=2, why="Another card")
    assert desk.operator.get(label).status_code == 200


def test_a_sticks_earlier_audit_shows_that_a_server_was_received(desk):
    allow(desk, "S1")
    end(desk, "S1", "never_received")
    desk.bring(certify(audit_of("S1", hours_later=-2), desk.site.authority).pdf)
    assert desk.states() == {"S1": "passed"}


def test_an_unaudited_part_of_no_known_kind_cannot_be_recycled(desk):
    desk.set_list(b"Server serial,Serial\nS1,DEAD1\n")
    assert "may hold data" in words(end(desk, "DEAD1", "recycled"))


def test_each_of_two_machines_with_one_serial_can_come_to_an_end(desk):
    for number in (1, 2):
        record = audit_of("S1", parts_of=f"P{number}")
        desk.upload(replace(record, host=replace(record.host, uuid=str(uuid.uuid4()))))
    assert [end(desk, name, "returned").status_code for name in ("S1", "S1 (machine 2)")] == [303, 303]


@pytest.mark.parametrize(("serial", "kind"), [("S9-D0", "SSD"), ("S9-G0", "GPU")])
def test_an_unaudited_serial_is_open_again_if_another_lot_sees_it_after_its_destruction(desk, serial, kind):
    desk.set_list(f"Server serial,Serial,Type\nS1,S1-D0,SSD\nS1,{serial},{kind}\n".encode())
    desk.upload(audit_of("S1"))
    desk.upload(audit_of("S9", lot="L2", hours_later=-48))
    assert end(desk, serial).status_code == 303
    paper = desk.operator.get("/lots/1/export.destruction.pdf").content
    assert (ends(desk)[serial], desk.states()) == ("destroyed", {"S1": "passed"})

    desk.upload(audit_of("S9", lot="L2", hours_later=1))
    assert (ends(desk)[serial], desk.states()) == ("open", {"S1": "needs action"})
    assert "another lot has seen it since" in desk.operator.read("/lots/1/serials")
    assert "superseded" in desk.operator.do("/verify", {"file": ("d.pdf", paper)}).lower()
    # It may have been another maker's device with the same serial.
    assert end(desk, serial).status_code == 303
    assert (ends(desk)[serial], desk.states()) == ("destroyed", {"S1": "passed"})
