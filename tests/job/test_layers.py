import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecoaccel.errors import InputError
from ecoaccel.job.job import ERASE_KEYS, job_table
from ecoaccel.job.kernel_line import kernel_settings
from ecoaccel.job.layers import combine

GRANT = 'drives = "purge"\nexpires = 2999-01-01\nany_server = true\n'


def job(collector=None, stick=None, kernel=""):
    tables = (text and job_table(text, "job") for text in (collector, stick))
    return combine(*tables, kernel_settings(kernel).job)


def test_the_kernel_line_overrides_the_stick_which_overrides_the_collector():
    combined = job(
        'customer = "C"\nsite = "C"\noperator = "C"\ntoken = "C"',
        'site = "S"\noperator = "S"\nvlan = 5',
        'quiet ecoaccel.operator="K K" ecoaccel.vlan=7 ecoaccel.prepare_cards=true ecoaccel.in_service_date=2020-01-02',
    )
    assert (combined.customer, combined.site, combined.operator, combined.token) == ("C", "S", "K K", None)
    assert (combined.vlan, combined.prepare_cards, combined.in_service_date.year) == (7, True, 2020)


def test_the_authority_to_erase_comes_whole_from_one_file():
    assert job(GRANT, 'lot = "A"').drives == "purge"
    assert job(GRANT, 'drives = "check"').drives == "check"
    assert job(GRANT, 'drives = "clear"').expires is None
    assert job('drives = "purge"\nexpires = 2999-01-01', "any_server = true").any_server is False
    assert job(GRANT, 'collector = "https://a"', "ecoaccel.collector=https://b").drives == "check"


@given(
    st.lists(st.sampled_from([*ERASE_KEYS, "lot", "mode", "policy"])), st.sampled_from(["true", "purge", "2999-01-01"])
)
def test_no_kernel_line_changes_the_authority(keys, value):
    stick = 'drives = "clear"\nexpires = 2020-01-01\nservers = ["A"]'
    try:
        combined = job(None, stick, " ".join(f"ecoaccel.{key}={value}" for key in keys))
    except InputError:
        return
    assert [getattr(combined, key) for key in ERASE_KEYS] == [getattr(job(None, stick), key) for key in ERASE_KEYS]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ecoaccel.colector=x", "did you mean ecoaccel.collector"),
        ("ecoaccel.any_server=true", "only in a job file"),
        ("ecoaccel.vlan=many", "ecoaccel.vlan"),
        ("ecoaccel.gateway=router", "expected an address"),
        ('ecoaccel.lot="A', "never closed"),
    ],
)
def test_a_bad_kernel_line_names_its_setting(line, message):
    with pytest.raises(InputError, match=message):
        kernel_settings(line)
