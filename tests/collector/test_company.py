"""What a company needs around the collector, each held against a peer that we did not write."""

import asyncio
import contextlib
import http.server
import io
import re
import ssl
import sys
import threading
import time
import zipfile
from operator import attrgetter

import httpx
import pyotp
import pytest
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from authlib.integrations.starlette_client import StarletteOAuth2App
from authlib.oidc.core import OpenIDCode
from oidc_provider_mock import User, run_server_in_thread
from standardwebhooks import Webhook

from ecoaccel.collector.people import provider
from ecoaccel.collector.refusal import Refused
from ecoaccel.collector.webhook.announcing import announce
from ecoaccel.collector.webhook.sending import send_what_is_due
from ecoaccel.delivery.client import CollectorClient
from ecoaccel.record.record import Host
from tests.collector.test_rights import sign_in
from tests.support.cli import run
from tests.support.collector import running_collector
from tests.support.desk import Person, words
from tests.support.fleet import audit_of, with_failed_drive

STAFF = [
    User(sub="1", claims={"preferred_username": "Ana", "groups": ["all", "bench"]}),
    User(sub="2", claims={"preferred_username": "Bo", "groups": ["all"]}),
]


def fit_the_mock_to_authlib(monkeypatch):
    """The mock was written for an earlier server side of Authlib, and its last release for Python 3.11 more so."""
    for name in ("redirect_uri", "data"):
        monkeypatch.setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    if sys.version_info >= (3, 12):
        return
    hooks = {
        "resolve_client_private_key": lambda self, _: {"keys": [self.get_jwt_config(None)["key"]]},
        "get_client_claims": lambda self, _: {"iss": self.get_jwt_config(None)["iss"], "exp": int(time.time()) + 600},
    }
    for name, hook in hooks.items():
        monkeypatch.setattr(OpenIDCode, name, hook)


@pytest.fixture
def issuer(desk, monkeypatch):
    fit_the_mock_to_authlib(monkeypatch)
    with run_server_in_thread(user_claims=STAFF, require_nonce=True) as server:
        url = f"http://localhost:{server.server_port}"
        client = {"client_id": "ecoaccel", "client_secret": "s", "scopes": "openid profile", "groups_claim": "groups"}
        Person(desk, "administrator").do("/site/provider", issuer=url, operator="bench", **client)
        yield url


def way_back(desk, subject):
    leaving = desk.client.get("/sign-in/company?next=/import")
    assert leaving.is_redirect, words(leaving)
    answer = httpx.post(leaving.headers["location"], data={"sub": subject}, trust_env=False)
    return answer.headers["location"]


def test_a_persons_groups_at_the_provider_give_their_role(desk, issuer):
    assert "in no group" in words(desk.client.get(way_back(desk, "2")))
    assert desk.client.get(way_back(desk, "1")).headers["location"] == "/import"
    assert "Sign out Ana" in words(desk.client.get("/import")) and desk.client.get("/people").status_code == 403
    httpx.put(f"{issuer}/users/1", json={"groups": ["all"]}, trust_env=False).raise_for_status()
    assert desk.client.get(way_back(desk, "1")).status_code == 403
    assert desk.client.get("/import").status_code == 303


def test_the_key_of_someone_who_left_the_provider_stops_working(desk, issuer):
    desk.client.get(way_back(desk, "1"))
    form = dict(re.findall(r'name="(csrf|once)" value="(.*?)"', desk.client.get("/account").text))
    made = desk.client.post("/keys", data=form | {"label": "Assets"}, follow_redirects=True)
    theirs, local = re.search(r"only to you. (\w+)", words(made))[1], desk.operator.new_key()

    def answers():
        return [desk.client.get("/api/v1/lots", headers={"Authorization": f"Bearer {key}"}) for key in (theirs, local)]

    assert [each.status_code for each in answers()] == [200, 200]
    desk.sql("UPDATE users SET vouched_at = vouched_at - 31 * 86400")
    assert [each.status_code for each in answers()] == [401, 200] and "sign in" in answers()[0].text
    desk.client.get(way_back(desk, "1"))
    assert [each.status_code for each in answers()] == [200, 200]


ENTRA, TENANT = "https://login.microsoftonline.com", "9188040d-6c67-4c5b-b112-36a304b66dad"


@pytest.mark.parametrize(
    ("typed", "stated", "is_taken"),
    [
        ("https://id.example/", "https://id.example", True),
        ("https://id.example", "https://id.example/", True),
        (f"{ENTRA}/{TENANT.upper()}/v2.0", f"{ENTRA}/{TENANT}/v2.0", True),
        (f"{ENTRA}/contoso.onmicrosoft.com/v2.0", f"{ENTRA}/{TENANT}/v2.0", True),
        (f"{ENTRA}/{TENANT}", f"https://sts.windows.net/{TENANT}/", True),
        (f"{ENTRA}/common/v2.0", f"{ENTRA}/{{tenantid}}/v2.0", False),
        (f"{ENTRA}/{TENANT.replace('9', '1')}/v2.0", f"{ENTRA}/{TENANT}/v2.0", False),
        ("https://id.example/contoso.com", f"https://sts.windows.net/{TENANT}/", False),
        ("https://id.example/one", "https://id.example/other", False),
        ("https://id.example", None, False),
    ],
)
def test_discovery_must_name_the_issuer_that_was_typed(monkeypatch, typed, stated, is_taken):
    async def discovered(_):
        return {"authorization_endpoint": "https://id.example/in"} | ({"issuer": stated} if stated else {})

    monkeypatch.setattr(StarletteOAuth2App, "load_server_metadata", discovered)
    company = provider.Provider(issuer=typed, client_id="c", client_secret="s")
    with contextlib.nullcontext() if is_taken else pytest.raises(Refused, match="its issuer"):
        assert asyncio.run(provider.begin(company, "https://here.example", "/"))[0].startswith("https://id.example/in")


def test_a_sign_in_that_another_browser_began_is_refused(desk, issuer):
    theirs = way_back(desk, "1")
    way_back(desk, "1")
    assert "not begun in this browser" in words(desk.client.get(theirs))
    assert desk.client.get("/").status_code == 303


def test_a_second_factor_is_asked_for_and_each_code_works_once(desk):
    administrator = Person(desk, "administrator")
    password = re.search(r"only to you. (\S+)", administrator.do("/people", name="Zoë", role="auditor"))[1]
    sign_in(desk, "ZOË", password)
    page = desk.client.get("/account?app")
    app = pyotp.TOTP(re.search(r"\b[A-Z2-7]{32}\b", words(page))[0])
    form = dict(re.findall(r'name="(csrf|once)" value="(.*?)"', page.text)) | {"password": password}
    used = app.now()
    assert desk.client.post("/second-factor", data=form | {"code": used}).status_code == 303
    codes = ("", used, *[app.at(int(time.time()) + 30)] * 2)
    assert [sign_in(desk, "Zoë", password, code=code).status_code for code in codes] == [401, 401, 303, 401]


@contextlib.contextmanager
def receiver(statuses):
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
            self.send_response(statuses.pop(0) if statuses else 204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", received
        server.shutdown()


def test_a_webhook_is_signed_sent_again_after_a_failure_and_told_only_of_changes(desk):
    def sent():
        received.clear()
        announce(desk.site.database)
        send_what_is_due(desk.site.database)
        return [(Webhook(secret).verify(body, headers), headers["webhook-id"]) for body, headers in received]

    administrator = Person(desk, "administrator")
    assert administrator.post("/site/webhook", url="http://erp.example.com/").status_code == 400
    with receiver([503]) as (url, received):
        secret = re.search(r"whsec_\w+", administrator.do("/site/webhook", url=url))[0]
        desk.upload(with_failed_drive(audit_of("S1")))
        [(first, number)] = sent()
        assert (first["type"], first["data"]["server"], first["data"]["state"]) == (
            "server.changed",
            "S1",
            "needs action",
        )
        assert "it answered 503" in administrator.read("/site")
        desk.sql("UPDATE messages SET next_at = 0")
        assert (sent(), sent()) == ([(first, number)], [])
        desk.operator.do("/devices/2/decisions", action="destroyed")
        assert [message["data"]["state"] for message, _ in sent()] == ["passed"]
        desk.operator.do("/lots/1/state", state="closed")
        assert [message["type"] for message, _ in sent()] == ["lot.closed"]


def test_a_program_creates_a_lot_and_its_list_with_a_key_that_may(desk):
    made = re.search(r"only to you. (\w+)", desk.operator.do("/keys", label="ERP", may_create="on"))[1]
    key, assets = {"Authorization": f"Bearer {made}"}, [{"serial": "D1", "kind": "drive", "server": "S1"}]

    def create(**more):
        return desk.client.post("/api/v1/lots", json={"name": "L2", "assets": assets} | more, headers=key)

    assert create(drives="purge").status_code == 400
    assert create(assets=[{"serial": "N/A", "kind": "server"}]).status_code == 400
    number = create(customer="Acme").json()["id"]
    assert create().status_code == 409
    assert "D1" in desk.operator.read(f"/lots/{number}/serials")
    replaced = desk.client.put(
        f"/api/v1/lots/{number}/assets", json={"assets": [{"serial": "S2", "kind": "server"}]}, headers=key
    )
    assert (replaced.status_code, [each["server"] for each in desk.lot(number)["servers"]]) == (200, ["S2"])
    assert "This lot erases nothing" in desk.operator.read(f"/lots/{number}/erase")


def test_the_public_folder_has_the_verifier_with_the_revoked_keys_in_it(desk):
    desk.operator.do("/sticks", fingerprint="ab" * 32, label="Red")
    desk.operator.do("/revocations", fingerprint="ab" * 32, note="Lost", token=0)
    with zipfile.ZipFile(io.BytesIO(desk.operator.get("/public.zip").content)) as folder:
        assert [b"ab" * 32 in folder.read(name) for name in ("verifier.html", "revoked.txt")] == [True, True]
        assert folder.read("ca.pem") == (desk.site.folder / "ca.pem").read_bytes()


@pytest.mark.system
def test_browsers_get_their_own_certificate_while_agents_pin_the_authority(tmp_path):
    certificate, key = tmp_path / "pages.pem", tmp_path / "pages.key"
    names = "-subj", "/CN=pages", "-addext", "subjectAltName=IP:127.0.0.1"
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *names)
    options = "--pages-cert", certificate, "--pages-key", key, "--pages-port", "0"
    with running_collector(tmp_path / "data", *options) as collector:
        port = re.search(r"port (\d+)", collector.process.stdout.readline())[1]
        trusting = ssl.create_default_context(cafile=certificate)
        page = httpx.get(f"https://127.0.0.1:{port}/sign-in", verify=trusting, trust_env=False, timeout=60)
        assert "Sign in" in page.text
        assert CollectorClient(collector.address()).enrol(Host(serial="S1"), "L1")
