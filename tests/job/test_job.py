from datetime import date

import pytest

from ecoaccel.errors import InputError
from ecoaccel.job.job import parse_job, read_job
from ecoaccel.job.kernel_line import kernel_settings

JOB = 'customer = "Müller & Söhne"\nlot = 42\noperator = "Zoë"\nin_service_date = 2021-03-31\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_job_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    (tmp_path / "job.toml").write_bytes(JOB.replace("\n", ending).encode(encoding))
    job = read_job(tmp_path / "job.toml")
    assert (job.customer, job.lot, job.operator, job.in_service_date) == (
        "Müller & Söhne",
        "42",
        "Zoë",
        date(2021, 3, 31),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('lot = "a"\ncostumer = "b"', "line 2: `costumer`: no such key; did you mean `customer`"),
        (
            '\n\nin_service_date = "01/02/2021"',
            "line 3: `in_service_date`: Expected a date such as 2021-03-31",
        ),
        ("in_service_date = 2999-01-01", "line 1: .* not between"),
        ('mode = "fast"', "line 1: .*choose from auto, full, quick"),
        ("[policy]\n# gamma = 1\ngamma = 7", "line 3: `policy.gamma`"),
        ("[policy]\ngamma = nan", "line 2: `policy.gamma`"),
        ("lot = \u201cA\u201d", "straight quotes"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_a_bad_job_names_its_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_job(text, "job.toml")


def test_kernel_settings():
    assert kernel_settings('quiet ecoaccel.token=a=b ecoaccel.simulate="my server"\n') == {
        "token": "a=b",
        "simulate": "my server",
    }
    with pytest.raises(InputError, match="colector"):
        kernel_settings("ecoaccel.colector=x")
