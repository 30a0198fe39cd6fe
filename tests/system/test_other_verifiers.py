"""Programs that owe nothing to our code accept our certificates, and read what we meant."""

import base64
import hashlib
import json
import subprocess

import pytest

from ecoaccel.certificate.authority import load_authority
from tests.support.cli import run
from tests.support.records import certify

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def certificate(healthy_record, site):
    return certify(healthy_record, load_authority(site))


def test_openssl_verifies_the_envelope_and_its_chain(certificate, site, tmp_path):
    envelope = json.loads(certificate.envelope)
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    (tmp_path / "sig").write_bytes(base64.b64decode(envelope["signatures"][0]["sig"]))
    (tmp_path / "chain.pem").write_text(envelope["signatures"][0]["cert"])
    (tmp_path / "key.pem").write_text(run("openssl", "x509", "-pubkey", "-noout", "-in", tmp_path / "chain.pem"))
    check = ["openssl", "dgst", "-sha256", "-verify", tmp_path / "key.pem", "-signature", tmp_path / "sig"]
    assert subprocess.run(check, input=signed, capture_output=True).stdout == b"Verified OK\n"
    assert subprocess.run(check, input=signed + b" ", capture_output=True).returncode == 1
    assert "OK" in run("openssl", "verify", "-x509_strict", "-CAfile", site / "ca.pem", tmp_path / "chain.pem")


def test_pdfsig_reports_a_valid_trusted_signature_over_the_whole_document(certificate, site, tmp_path):
    (tmp_path / "c.pdf").write_bytes(certificate.pdf)
    store = f"sql:{tmp_path}"
    run("certutil", "-N", "-d", store, "--empty-password")
    run("certutil", "-A", "-d", store, "-n", "site", "-t", "C,C,C", "-i", site / "ca.pem")
    report = run("pdfsig", "-nssdir", store, tmp_path / "c.pdf")
    for line in (
        "Total document signed",
        "Signature is Valid",
        "Certificate is Trusted",
        "ETSI.CAdES.detached",
    ):
        assert line in report


def test_the_qr_code_holds_the_records_hash_and_the_envelope_is_attached(certificate, tmp_path):
    (tmp_path / "c.pdf").write_bytes(certificate.pdf)
    run("pdftoppm", "-r", "150", "-singlefile", "-png", tmp_path / "c.pdf", tmp_path / "page")
    payload = base64.b64decode(json.loads(certificate.envelope)["payload"])
    assert (
        run("zbarimg", "--raw", "--quiet", "--nodbus", tmp_path / "page.png").strip()
        == hashlib.sha256(payload).hexdigest()
    )
    run("pdfdetach", "-saveall", "-o", tmp_path, tmp_path / "c.pdf")
    assert (tmp_path / "record.dsse.json").read_bytes() == certificate.envelope
