import io

import openpyxl
import pytest
from msgspec.structs import replace

from ecoaccel.assess.assets import reconcile
from ecoaccel.assess.server import assess_server
from ecoaccel.errors import InputError
from ecoaccel.job.assets import Asset, parse_assets

LISTED = (Asset("SRV1", "SRV1"), Asset("1650124031592", "SRV1"), Asset("S3YZ01", "SRV1"), Asset("SRV2", "SRV2"))
PLAIN = "Server serial,Serial number,Model\nSRV1,1650124031592,H100\nSRV1,S3YZ01,SSD\nSRV2,,\n"


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(output := io.BytesIO())
    return output.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        ("Müller, Söhne & Co;;\nSerial number list;;\n;;\n" + PLAIN.replace(",", ";") + ";;\nTotal;3;\n").encode(
            "cp1252"
        ),
        PLAIN.replace("Server serial", "Service Tag").replace("Serial number", " S/N "),
        PLAIN.replace("Server serial", "PARENT_SERIAL").replace("Serial number", "serialNo"),
        PLAIN.replace("SRV1,S3", ",S3"),
        PLAIN + PLAIN,
        "```\n" + PLAIN.replace("S3YZ01", "\x1b[32mS3YZ01\x1b[0m") + "```\n",
        *(
            PLAIN.replace("1650124031592", spelt)
            for spelt in ("1650124031592.0", "1.650124031592E+12", "'1650124031592")
        ),
        *(PLAIN.replace("1650124031592", spelt) for spelt in ('"1,650,124,031,592"', '"=""1650124031592"""')),
        "Serial,GPU 1 Serial,GPU 2 Serial,Drive S/N,PSU serial\nSRV1,1650124031592,N/A,S3YZ01,P1\nSRV2,,,,\n",
        'Chassis SN,Component serials\nSRV1,"1650124031592; S3YZ01"\nSRV2,\n',
        "Type,Host serial,Serial\nServer,,SRV1\nGPU,SRV1,1650124031592\nDIMM,SRV1,D\nDrive,SRV1,S3YZ01\nServer,,SRV2\n",
        workbook(
            [["Notes"]],
            [["Lot 7"], [], ["Server S/N", "Seriennummer"], ["SRV1", 1650124031592], [None, "S3YZ01"], ["SRV2"]],
        ),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(content):
    assert parse_assets(content if isinstance(content, bytes) else content.encode(), "list") == LISTED


def test_a_bare_column_of_serials():
    assert parse_assets(b"SN-1001\nSN-1002\n", "list") == (Asset("SN-1001"), Asset("SN-1002"))
    assert parse_assets(b"Serial\nSN1\nSN2\n", "list") == (Asset("SN1"), Asset("SN2"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("1650124031592", "1.65012E+12").encode(), "line 2: a spreadsheet rounded"),
        (workbook([["Serial"], [12345678901234567890]]), "row 2: a spreadsheet rounded"),
        (b"Name,Model\na,b\n", "needs a column headed"),
        (b"", "lists no serials"),
        (workbook([["Serial"], ["A1"]])[:900], "damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old or password-protected"),
    ],
)
def test_a_bad_list_names_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        parse_assets(content, "list")


def test_missing_and_unexpected_serials(healthy_record):
    record = replace(healthy_record, accelerators=(replace(healthy_record.accelerators[0], serial="0322218049033"),))
    ours = [Asset(serial, "sim-a100") for serial in ("sim-a100", "322218049033", "GONE1")]
    found = reconcile(record, [*ours, Asset("OTHER", "OTHER"), Asset("SIM-A100-D1", "OTHER")])
    assert (found.missing, found.unexpected, found.not_here) == (("GONE1",), ("SIM-A100-D1",), ())
    judged = assess_server(replace(record, assets=found))
    assert (judged.verdict, "GONE1" in judged.reasons[0]) == ("incomplete", True)

    assert reconcile(record, [Asset("OTHER", "OTHER")]).unexpected == ("SIM-A100",)
    flat = reconcile(record, [Asset("322218049033"), Asset("SIM-A100-D1"), Asset("ELSEWHERE")])
    assert (flat.missing, flat.unexpected, flat.not_here) == ((), (), ("ELSEWHERE",))
