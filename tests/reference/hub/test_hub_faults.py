import re
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from support.command import run
from support.hub import STRANGER, TOKEN, Hub, sha256
from support.hub_fixtures import MIB, noise, read_folder
from support.loopback import Reply, cut

DATA = noise(MIB)
FILES = {"a.bin": DATA}


def pulled(*options):
    errors = run("pull", "ada/m", "--to", "out", *options).stderr
    assert read_folder("out") == FILES
    return errors


def failure(*options):
    errors = run("pull", "ada/m", *options, status=2).stderr
    assert not list(Path().rglob("snapshots/*/*"))
    assert "Secret" not in errors
    assert "SIGNATURE" not in errors
    return errors


def waits(errors):
    return [float(wait) for wait in re.findall(r"trying again in ([\d.]+) s", errors)]


def test_dropped_connections_are_resumed_for_as_long_as_bytes_arrive(hub):
    hub.add("ada/m", FILES)
    hub.fail("download", *[cut(100_000)] * 9)
    assert len(waits(pulled())) == 9
    assert hub.sent("download") == len(DATA)
    assert len(hub.requests("resolve")) == 1


def test_silence_is_a_timeout(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5")
    hub.add("ada/m", FILES)
    hub.fail("download", cut(1000, stalls=True))
    assert "timed out after 0.5 s of silence" in pulled()


@pytest.mark.parametrize("route", ["describe", "tree", "resolve", "download"])
def test_passing_errors_are_retried(hub, route):
    hub.add("ada/m", FILES)
    hub.fail(route, *[Reply(status, b"<html>Oops") for status in [408, 429, 500, 502, 504]])
    assert len(waits(pulled())) == 5


def test_waits_double_up_to_a_cap_with_jitter_and_then_it_gives_up(hub):
    hub.add("ada/m", FILES)
    hub.fail("describe", *[Reply(503)] * 12)
    first, second = failure(), failure()
    assert "(HTTP 503); gave up after 6 tries" in first
    for wait, longest in zip(waits(first), [0.01, 0.02, 0.04, 0.08, 0.08], strict=True):
        assert longest / 2 <= wait <= longest
    assert waits(first) != waits(second)


@pytest.mark.parametrize(
    "headers", [{"Retry-After": 1}, {"RateLimit": '"api";r=0;t=1', "Retry-After": 900}]
)
def test_the_server_s_wait_is_honoured(hub, headers):
    hub.add("ada/m", FILES)
    hub.fail("describe", Reply(429, b"", headers))
    assert waits(pulled()) == [pytest.approx(1, abs=0.02)]
    refused, repeated = hub.requests("describe")
    assert repeated.arrived - refused.arrived >= 1


@pytest.mark.parametrize("wait", ["86400", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_wait_of_hours_is_an_error(hub, wait):
    hub.fail("describe", Reply(429, b"", {"Retry-After": wait}))
    assert "try again then" in failure()


def test_an_expired_link_is_renewed(hub):
    hub.add("ada/m", FILES)

    def expire_midway(serve):
        reply = cut(1000)(serve)
        hub.links.clear()
        return reply

    hub.fail("download", expire_midway)
    pulled("--token", TOKEN)
    assert len(hub.requests("resolve")) == 2
    assert hub.requests("download")[-1].headers["Range"] == f"bytes=1000-{MIB - 1}"


def test_a_link_that_never_works_is_reported_without_its_signature(hub):
    hub.add("ada/m", FILES)
    hub.fail("download", *[lambda serve: hub.links.clear() or serve()] * 3)
    assert "localhost refused with HTTP 403: AccessDenied: Request has expired" in failure()


@pytest.mark.parametrize("name", ["a.bin", "a.txt"])
def test_a_wrong_hash_leaves_nothing(hub, name):
    repository = hub.add("ada/m", {name: DATA})
    wrong = hub.objects[sha256(DATA)] = DATA[:-1] + b"?"
    repository.commits[repository.refs["main"]][name].data = wrong
    assert f"{name}: its bytes have the hash" in failure()
    assert not list(Path().rglob("blobs/*"))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(200, b"<html>Log in"), "a file of 12 bytes where the Hub lists one of 1048576"),
        (Reply(206, b"x", {"Content-Range": f"bytes 5-5/{MIB}"}), "when asked for byte 0 on"),
        (Reply(302, b"", {"Location": "file:///absent"}), "is not an HTTP or HTTPS address"),
    ],
)
def test_a_reply_that_is_not_the_file_is_refused(hub, reply, cause):
    hub.add("ada/m", FILES)
    hub.fail("download", reply)
    assert cause in failure()


def test_a_server_without_ranges_still_serves_whole_files(hub):
    hub.add("ada/m", files := {"large.bin": noise(17 * MIB)})
    hub.honours_ranges = False
    hub.fail("download", None, None, None, cut(9 * MIB))
    run("pull", "ada/m", "--to", "out")
    assert read_folder("out") == files


@pytest.mark.parametrize(
    "name",
    ["../../../../x", "a/../../../../../x", "{here}/x", "..\\..\\x", "C:x", ".git/hooks/x", "a\0x"],
)
@pytest.mark.parametrize("options", [[], ["--to", "a/b/c/d"]])
def test_a_name_cannot_leave_the_folder(hub, name, options):
    hub.add("ada/m", {name.format(here=Path.cwd()): b"x"})
    assert "not a safe name" in failure(*options)
    assert not list(Path().iterdir())


def test_a_hash_or_a_commit_cannot_leave_it_either(hub):
    repository = hub.add("ada/m", FILES)
    hub.fail("describe", Reply.json({"sha": "../../../x"}))
    assert "as its commit" in failure()
    repository.commits[repository.refs["main"]]["a.bin"].oid = "../../../x"
    assert "an impossible hash" in failure()
    assert not list(Path().iterdir())


def test_listings_that_are_no_listings(hub):
    hub.add("ada/m", FILES)
    hub.fail("describe", Reply(200, b"<html>Welcome to the hotel"))
    assert "does not answer as the Hub does" in failure()
    hub.fail("tree", Reply.json([{"type": "file"}]))
    assert "not as its protocol has it" in failure()
    hub.fail("tree", Reply.json([], headers={"Link": '<?recursive=true>; rel="next"'}))
    assert "go round in a circle" in failure()


def test_the_token_does_not_follow_a_page_to_another_origin(hub):
    hub.add("ada/m", FILES)
    link = f'<{hub.other_origin}/api/models/ada/m/tree/main?recursive=true>; rel="next"'
    hub.fail("tree", Reply.json([], headers={"Link": link}))
    pulled("--token", TOKEN)
    assert ["Authorization" in each.headers for each in hub.requests("tree")] == [True, False]


def test_a_token_that_the_server_repeats_is_masked(hub):
    hub.add("ada/m", FILES)
    warning = {"X-HF-Warning": f"old; {TOKEN} is old", "X-Request-Id": "r1"}
    hub.fail(
        "describe", Reply(503, b"", warning), Reply.json({"error": f"No {TOKEN}"}, 400, warning)
    )
    errors = failure("--token", TOKEN)
    assert errors.count("the Hub says: [token] is old") == 1
    assert "HTTP 400: No [token] (request r1)" in errors


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({"gated": True}, [], r"is gated; ask for access at http.*/ada/m, then give a token"),
        ({"gated": True}, ["--token", STRANGER], "the token from --token has not been let in"),
        ({"private": True}, [], "no public repository has this name; if it is private, give a"),
        (None, ["--token", TOKEN], "there is no such repository, or none that the token from"),
        ({}, ["--token", "hf_SecretButOld"], "the token from --token is wrong or has expired"),
        ({}, ["--revision", "v9"], "has no branch, tag or commit 'v9'"),
    ],
)
def test_each_refusal_has_its_own_message(hub, settings, options, cause):
    if settings is not None:
        hub.add("ada/m", FILES, **settings)
    errors = failure(*options)
    assert re.search(cause, errors)
    assert not waits(errors)
    assert not list(Path().rglob("trees/*"))


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_a_proxy_is_used_unless_the_host_is_exempt(hub, monkeypatch, variable):
    hub.add("ada/m", FILES)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv(variable, hub.origin)
        pulled()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert "the connection to 127.0.0.1 failed" in failure()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_certificates_are_checked_against_the_bundle(hub, monkeypatch, variable):
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        "-out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1,DNS:localhost",
        shell=True,
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    secure = Hub(tls)
    secure.add("ada/m", FILES)
    monkeypatch.setenv("HF_ENDPOINT", secure.origin)
    for name in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]:
        monkeypatch.delenv(name, raising=False)
    errors = failure()
    assert "SSL_CERT_FILE names the certificates" in errors
    assert not waits(errors)

    monkeypatch.setenv(variable, "cert.pem")
    pulled()
    secure.fail("resolve", Reply(302, b"", {"Location": hub.signed("/storage/0")}))
    assert "without encryption" in failure()
    secure.close()
    assert not hub.log
