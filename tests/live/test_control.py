"""The control API."""

import os
from urllib.request import urlopen

import pytest

from live.live_kit import RunningProxy, call, connections, ids_in, result_in, text

CONTROL = ("--control", "127.0.0.1:0", "--quiet", "--json", "result.json")
KEY = "planted0123456789abcdef"


@pytest.fixture(scope="module")
def control(origin, tmp_path_factory):
    with RunningProxy(tmp_path_factory.mktemp("control"), "--upstream", origin, *CONTROL) as proxy:
        proxy.next_word()
        yield proxy.next_word()
        proxy.stop()


def test_a_suite_steers_one_proxy_through_several_cases(tmp_path, origin):
    with RunningProxy(tmp_path, "--upstream", origin, *CONTROL) as proxy:
        url, control = proxy.next_word(), proxy.next_word()
        for name, resumes, verdict in (("flawed", False, "fail"), ("right", True, "pass")):
            call(control + "/reset", "POST", {"name": name})
            armed = call(control + "/faults", "POST", {"faults": ["cut:event=3"]})
            assert armed == (200, {"faults": [{"fault": "cut:event=3", "fired": False}]})
            shown = text(*connections(f"{url}/?token={KEY}", resumes))
            assert call(control + "/faults")[1]["faults"][0]["fired"]
            assert call(control + "/shown", "POST", {"text": shown})[1]["verdict"] == verdict
        trace = call(control + "/trace")[1]
        assert trace.count(b'"type":"request"') == 2 and KEY.encode() not in trace

        call(control + "/reset", "POST", {"name": "cut"})
        call(control + "/faults", "POST", {"faults": [{"fault": "status"}]})
        assert call(control + "/faults", "DELETE")[1] == {"faults": []}
        with urlopen(url + "/idle", timeout=30) as stream:
            stream.read1()
            assert call(control + "/cut", "POST", {"how": "eof"})[1] == {"cut": 1}
            stream.read()
        assert "not resumed" in str(call(control + "/verdict")[1]["not_covered"])
        assert proxy.stop() == 1
    result = result_in(tmp_path)
    assert "dedup/sse/stream/text-doubled" in ids_in(result)
    outcomes = {case["name"]: case["outcome"] for case in result["cases"]}
    assert outcomes == {"flawed[1]": "failed", "right[2]": "passed", "cut[3]": "passed"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ],
)
def test_a_web_page_can_neither_steer_nor_read(control, headers):
    assert call(control + "/faults", "POST", {"faults": ["cut"]}, **headers)[0] == 403
    assert call(control + "/trace", **headers)[0] == 403
    assert call(control + "/faults", Host="localhost:1") == (200, {"faults": []})


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/faults", {"faults": ["bom", "cutt"]}, "did you mean 'cut'"),
        ("/faults", {"fault": "cut"}, "unknown field `fault`"),
        ("/cut", {"how": "gently"}, "unknown 'how' value"),
        ("/shown", {"text": 7}, "$.text"),
        ("/shown", {}, "give the 'text'"),
    ],
)
def test_a_bad_request_is_named_and_changes_nothing(control, path, body, message):
    status, answer = call(control + path, "POST", body)
    assert status == 400 and message in answer["error"]
    assert call(control + "/faults")[1] == {"faults": []}


def test_another_local_user_needs_the_token(control):
    address, _, token = control.rpartition("/")
    for url in (address, f"{address}/{'0' * len(token)}"):
        assert call(url + "/trace")[0] == 401
        assert call(url + "/faults", "POST", {"faults": ["cut"]})[0] == 401
    assert call(address + "/faults", Authorization=f"Bearer {token}") == (200, {"faults": []})


def test_a_token_of_the_users_own_is_required_and_never_printed(tmp_path, origin):
    environment = os.environ | {"STREAM_HARNESS_CONTROL_TOKEN": KEY}
    with RunningProxy(tmp_path, "--upstream", origin, *CONTROL, env=environment) as proxy:
        proxy.next_word()
        url = proxy.next_word() + "/faults"
        assert KEY not in url
        assert call(url)[0] == call(url, Authorization="Bearer wrong")[0] == 401
        assert call(url, Authorization=f"Bearer {KEY}", Host="proxy:9000")[0] == 200
        proxy.stop()
