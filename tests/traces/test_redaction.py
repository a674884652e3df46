import json
import re
import string
from random import Random
from urllib.parse import quote

import pytest

from stream_harness.engine.privacy import add_input, secrets_in_commands
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Call, Data, End, Fired, Message, Request, Response, Seen
from stream_harness.traces.batches import BatchRedactor
from stream_harness.traces.filler import agree
from stream_harness.traces.redaction import Redactor

ALPHANUMERIC = string.ascii_letters + string.digits
KEY = "Zq7planted/Key+9f3aXw=="
REQUEST = Request(1, 0, "GET", "/", {"x-api-key": KEY})
PEM = "-----BEGIN {0}-----\nAAkLmQ+/AA\nkLmQ==\n-----END {0}-----".format("RSA PRIVATE KEY")
SECRETS = [
    (json.dumps({"echo": KEY}), "planted"),
    (json.dumps({"echo": KEY}).replace("/", "\\/"), "planted"),
    (json.dumps({"echo": f"/next?a={quote(KEY, safe='')}"}), "planted"),
    (json.dumps({"echo": KEY.replace("+", "%2b").replace("Z", "%5A")}), "planted"),
    ('{"password": "hunter2"}', "hunter2"),
    ('{"headers":{"X-Api-Key":"short"}}', "short"),
    (json.dumps({"args": json.dumps({"client_secret": "open sesame"})}), "sesame"),
    (json.dumps({"error": "refused {'authorization': 'open sesame'}"}), "sesame"),
    ('{"t":"use\\nsk-proj-AbCdEfGhIjKlMnOpQrSt now"}', "CdEf"),
    ('{"t":"lsv2_pt_0123456789abcdef_0123"}', "abcdef"),
    ('{"t":"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"}', "c2lnbm"),
    ('{"t":"Bearer 8fJ2kLmQ0zzTop"}', "kLmQ"),
    ('{"t":"https://h/x?a=1&token=opensesame&b=2"}', "sesame"),
    ('{"t":"postgres://app:opensesame@db/x"}', "sesame"),
    ('{"token":"9fJ2kLmQ0zzTop9fJ2kLmQ0zzTop"}', "kLmQ"),
    ('{"openai_key":"9fJ2kLmQ0zz"}', "kLmQ"),
    ('{"jwt":"open sesame"}', "sesame"),
    ('{"secrets":{"db":"open sesame","more":[{"a":"sesame"}]},"n":"x"}', "sesame"),
    (json.dumps({"args": json.dumps({"credentials": {"db": "open sesame"}})}), "sesame"),
    ('{"secrets.db":"open sesame"}', "sesame"),
    (json.dumps({"t": "hf_" + "kLmQ7" * 7}), "kLmQ"),
    (json.dumps({"t": "github_pat_" + "kLmQ7_" * 13}), "kLmQ"),
    (json.dumps({"t": PEM}), "kLmQ"),
]


def body(records, without="sent"):
    return b"".join(r.data for r in records if isinstance(r, Data) and r.side != without)


def redact(*chunks, request=REQUEST):
    return list(Redactor().records([request, *(Data.of(1, 0, chunk) for chunk in chunks)]))


@pytest.mark.parametrize(("payload", "telltale"), SECRETS)
def test_a_secret_is_hidden_alike_wherever_the_stream_is_split_or_cut(payload, telltale):
    event = f"data: {payload}\n\n".encode()
    whole = body(redact(event))
    assert telltale.encode() not in whole
    assert len(whole) == len(event)
    assert agree(json.loads(whole[6:]), json.loads(payload))
    for edge in range(1, len(event)):
        records = redact(event[:edge], event[edge:])
        assert [r.data for r in records[1:]] == [whole[:edge], whole[edge:]]
        # The first characters of a secret could be anything, and its number comes last.
        cut = body(redact(event[:edge])).decode()
        assert telltale not in cut
        assert agree(cut, event[:edge].decode())


@pytest.mark.parametrize(("payload", "telltale"), SECRETS)
def test_a_stream_that_stalls_at_every_byte_is_hidden_too(payload, telltale):
    event = f"data: {payload}\n\n".encode()
    batches = BatchRedactor(Redactor([KEY]))
    feed = [[Data.of(1, 0, bytes([byte]))] for byte in event] + [[]]
    hidden = body(r for batch in feed for r in batches.swap(batch)).decode()
    assert telltale not in hidden
    assert agree(json.loads(hidden[6:]), json.loads(payload))


@pytest.mark.parametrize(
    "event",
    [
        'event: token\ndata: {"token":"Hello","input_tokens":3,"theme":"dark"}',
        'data: {"idempotency_key":"a1b2c3d4e5f6a7b8c9d0e1","key":"a1b2c3d4e5f6a7b8c9d0e1"}',
        'data: {"next_page_token":"a1b2c3d4e5f6a7b8c9d0e1","required":["password","username"]}',
        "id: eyJhbGciOiJIUzI1NiJ9.eyJzZXEiOjF9.c2lnbmF0dXJl\ndata: 1",
        'data: {"t":"sk-learn, task-0123456789abcdefghij, the bearer of responsibilities"}',
        'data: {"t":"a password: choose one, anonymous","at":91234567890123456789}',
        'data: {"thread":"0192aaaa-bbbb-cccc-dddd-0123456789ab"}',
    ],
)
def test_ordinary_values_are_kept(event):
    headers = {
        "cookie": "theme=dark; sid=anonymous; thread=0192aaaa-bbbb-cccc-dddd-0123456789ab",
        "authorization": "Bearer token",
        "x-api-key": "1234567890123456",
        "idempotency-key": "a1b2c3d4e5f6a7b8c9d0e1",
    }
    event = f"{event}\n\n".encode()
    assert body(redact(event, request=Request(1, 0, "GET", "/", headers))) == event


def test_cursors_in_requests_are_kept():
    cursor = "eyJhbGciOiJIUzI1NiJ9.eyJzZXEiOjF9.c2lnbmF0dXJl"
    request = Request(1, 0, "GET", f"/?lastEventId={cursor}&since=7", {"last-event-id": cursor})
    assert redact(request=request) == [request]


def test_every_kind_of_record_is_redacted():
    records = [
        Call("c", "stream", "sse", arguments={"headers": {"X-Auth": "planted"}}),
        Request(
            1,
            0,
            "POST",
            "/s?sig=planted1&since=4",
            {"authorization": "Basic dTpwbGFudGVkLXB3", "cookie": "session=planted22"},
            '{"api_key":"planted333"}',
        ),
        Response(1, 0, 302, {"location": "https://u:planted@h/?key=planted", "set-cookie": "a=b"}),
        Message(1, 0, "planted-pw"),
        Message(1, 0, binary=b"\xffplanted22"),
        Fired(1, 0, 0, {"fault": "status", "body": "planted333"}, "planted1"),
        Seen(0, "item", value={"a": ["planted333", "\ud83d"]}),
        End(1, 0, "server", "error", detail="refused planted22"),
    ]
    hidden = list(Redactor().records(records))
    assert [type(r) for r in hidden] == [type(r) for r in records]
    assert "planted" not in repr(hidden)
    assert hidden[1].url == "/s?sig=hidden-2&since=4"
    assert hidden[1].headers["authorization"] == "Basic hidden-4"


def test_sent_and_delivered_sides_are_followed_apart():
    event = f"data: {KEY}\n\n".encode()
    records = [
        REQUEST,
        Data.of(1, 0, event[:12]),
        Data.of(2, 0, b"data: other\n\n"),
        Data.of(1, 0, event[12:], "sent"),
        Data.of(1, 0, event[12:16], "delivered"),
    ]
    hidden = [r for r in Redactor().records(records) if r.conn == 1]
    assert body(hidden, without="delivered") == body(redact(event))
    assert body(hidden, without="sent") == body(redact(event))[:16]


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_the_application_and_the_wire_still_agree(ensure_ascii):
    value = {"password": 'é한😀 "q" \\ /\n\x01'}
    wire = json.dumps(value, ensure_ascii=ensure_ascii).encode()
    hidden = body(redact(wire))
    assert len(hidden) == len(wire)
    assert json.loads(hidden) == Redactor().value(value) != value


def test_any_number_of_secrets_is_found_at_any_offset():
    secrets = [f"u{n}-{n * 7919:x}-" + "pw" * (2 + n % 9) for n in range(300)]
    redactor = Redactor(secrets)
    for n, secret in enumerate(secrets):
        hidden = redactor.text("x" * n + secret)
        assert len(hidden) == n + len(secret)
        assert re.fullmatch(r"x*\*+\d+", hidden)


def test_learning_alone_serves_displayed_text():
    redactor = Redactor()
    redactor.learn(REQUEST)
    assert "planted" not in redactor.text(f"expected {KEY}")


def test_agree_forgives_only_filler():
    assert agree({"a": ["sk-***"]}, {"a": ["sk-abc"]})
    assert not agree("sk-***", "sk-abcd")
    assert not agree("sk-***", "pk-abc")


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("/login", "password=opensesame!&user=bob"),
        ("/feed;jsessionid=opensesame?user=bob", ""),
        ("/login?next=%2Ffeed%3Ftoken%3Dopensesame42&user=bob", ""),
    ],
)
def test_a_credential_is_hidden_in_a_form_a_path_and_a_nested_url(url, body):
    [request] = Redactor().records([Request(1, 0, "POST", url, {}, body)])
    hidden = request.url + request.body
    assert "sesame" not in hidden and re.search(r"user=hidden-\d$", hidden)


@pytest.mark.parametrize("name", ["ticket", "sse_ticket", "pwd"])
def test_a_credential_in_place_of_the_header_that_eventsource_cannot_send_is_hidden(name):
    [request] = Redactor().records([Request(1, 0, "GET", f"/feed?{name}=planted-0123456789")])
    assert "planted" not in request.url


def test_different_secrets_stay_different_and_equal_ones_equal():
    events = [b'data: {"access_token":"aaaaaaaaaaaaaaaaaaaa%d"}\n\n' % n for n in (7, 8, 7)]
    first, second, third = (json.loads(record.data[6:]) for record in redact(*events)[1:])
    assert first == third == {"access_token": "*" * 20 + "1"}
    assert not agree(first, second)


def test_an_echo_keeps_none_of_its_characters():
    assert Redactor(["Zq7planted9f3aXw"]).text("got Zq7planted9f3aXw") == "got " + "*" * 15 + "1"


def test_a_secret_is_hidden_in_a_quotation_that_was_cut_short():
    hidden = Redactor(["Zq7planted9f3aXw"]).text("sent Zq7plan… and …ted9f3aXw back")
    assert re.fullmatch(r"sent \*+… and …\*+1 back", hidden)


@pytest.mark.parametrize(
    ("prefix", "alphabet", "length"),
    [("npm_", ALPHANUMERIC, 36), ("dop_v1_", "0123456789abcdef", 64), ("gsk_", ALPHANUMERIC, 52)],
)
def test_the_keys_of_other_vendors_are_known_by_their_shape(prefix, alphabet, length):
    key = prefix + "".join(Random(1).choices(alphabet, k=length))
    hidden = body(redact(f"data: {json.dumps({'text': chr(10) + key})}\n\n".encode()))
    assert json.loads(hidden[6:]) == {"text": "\n" + "*" * (len(key) - 1) + "1"}


def test_a_private_key_over_several_data_lines_leaves_the_framing():
    event = "".join(f"data: {line}\n" for line in PEM.split("\n")) + "id: 7\n\n"
    hidden = body(redact(event.encode())).decode()
    assert "kLmQ" not in hidden
    assert hidden.count("data: ") == 4 and hidden.endswith("id: 7\n\n")


@pytest.mark.parametrize("value", ["1", "ab", "4821", "acme", "values"])
def test_a_given_header_is_secret_at_any_length_but_the_stream_keeps_its_structure(value):
    redactor = Redactor()
    redactor.add_header("x-pin", value)
    structure = 'id: 1\nevent: values\ndata: {"seq":4821,"method":"values","acme":1,'
    echo = Data(1, 0, f'{structure}"x-pin":"{value}"}}\n\n')
    request, data = redactor.records([Request(1, 0, "GET", "/", {"x-pin": value}), echo])
    assert request.headers == {"x-pin": "hidden-1"}
    assert data.text == f'{structure}"x-pin":"{"*" * (len(value) - 1)}1"}}\n\n'


def test_what_a_client_sends_is_hidden_unless_a_profile_reads_it():
    form = '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\nopen sesame\r\n--b--'
    subscribe = '{"id":1,"method":"subscription.subscribe","params":{"channels":["values"]}}'
    records = [
        Request(1, 0, "POST", "/login", {}, form),
        Message(2, 0, '{"type":"auth","payload":"planted","pin":12345678}', side="client"),
        Message(2, 0, subscribe, side="client"),
        Message(2, 0, "welcome, open sesame"),
    ]
    login, auth, command, echo = Redactor().records(records)
    assert login.body == "hidden-1"
    assert json.loads(auth.text) == {"type": "auth", "payload": "hidden-2", "pin": 100003}
    assert command.text == subscribe
    assert "sesame" not in echo.text


PERSONAL = {
    "who": "Ann Lee",
    "pet": "otter",
    "card": 4000123412341234,
    "ann@mail.example": 'é"x1y2z3',
}
TELLTALES = ("Ann", "otter", "40001234", "ann@", "x1y2z3")


def test_an_error_response_loses_all_that_it_repeats_of_its_request():
    headers = {"accept": "text/event-stream", "x-team": "walrus"}
    request = Request(1, 0, "POST", "/chat?city=lisbon", headers, json.dumps(PERSONAL))
    answer = json.dumps({"detail": "missing", "input": PERSONAL, "for": "walrus lisbon"}).encode()
    chunks = [Data.of(1, 0, answer[:41]), Data.of(1, 0, answer[41:])]
    records = list(Redactor().records([request, Response(1, 0, 422), *chunks]))
    assert [word for word in (*TELLTALES, "walrus", "lisbon") if word in str(records)] == []
    assert len(body(records)) == len(answer)
    assert json.loads(body(records))["detail"] == "missing"


@pytest.mark.parametrize(
    "quoted",
    [json.dumps(PERSONAL), str(PERSONAL), json.dumps(json.dumps(PERSONAL, ensure_ascii=False))],
)
def test_a_message_that_quotes_the_input_loses_its_words_and_numbers_too(quoted):
    redactor = Redactor()
    add_input(redactor, PERSONAL)
    shown = redactor.text(f"HTTP 422 {quoted}")
    assert [word for word in TELLTALES if word in shown] == []
    assert redactor.text("the otter case") == "the otter case"


ABOUT_A_PERSON = {
    "error": {"code": "over_quota", "message": "Too Many Requests for Ann Lee <ann@mail.example>"},
    "detail": "call\n+44 20 7946 0958",
    "account": {"pets": ["otter"], "card": 4000123412341234, "zip_code": "x1y2z3"},
    "retry_after": 3000,
}


@pytest.mark.parametrize("cut", [None, -30])
def test_an_error_response_keeps_its_reason_and_loses_what_it_says_of_a_person(cut):
    answer = json.dumps(ABOUT_A_PERSON).encode()[:cut]
    request = Request(1, 0, "GET", "/feed", {"accept": "text/event-stream"})
    complaint = Seen(0, "error", value={"message": f"Error code: 429 - {ABOUT_A_PERSON}"})
    records = [request, Response(1, 0, 429), Data.of(1, 0, answer), complaint]
    hidden = list(Redactor().records(records))
    quoted = Redactor().text(f"GET /feed was answered with HTTP 429: {answer.decode()}")
    for text in (body(hidden).decode(), str(hidden[-1]), quoted):
        assert [word for word in (*TELLTALES, "7946") if word in text] == []
        assert "over_quota" in text and "Too Many Requests for" in text
    assert len(body(hidden)) == len(answer)
    assert cut or json.loads(body(hidden))["retry_after"] == 3000


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("/v1beta1/oauth2/gpt-4o-mini/user_events.json/2024", None),
        ("/hooks/T0AB12CD3/k3j2Hs9dQz", "/hooks/hidden-1/hidden-2"),
        ("/users/ann%40mail.example/feed", "/users/hidden-1/feed"),
        ("/k3j2Hs9dQz/threads/a1b2c3d4e5/stream", "/hidden-1/threads/a1b2c3d4e5/stream"),
        ("/k3j2Hs9dQz/responses/resp_a1b2c3d4e5", "/hidden-1/responses/resp_a1b2c3d4e5"),
    ],
)
def test_a_path_keeps_its_words_and_the_ids_that_a_profile_reads(path, kept):
    redactor = Redactor()
    [request] = redactor.records([Request(1, 0, "GET", path)])
    assert request.url == (kept or path)
    assert redactor.text(f"GET {path}, twice") == f"GET {kept or path}, twice"


@pytest.mark.parametrize(
    ("field", "resume"), [("chat", "/chats/k3j2Hs9dQz"), ("password", "/chats/hidden-1")]
)
def test_a_path_keeps_a_name_that_its_stream_shows(field, resume):
    opening = f': hello\n\ndata: {{"{field}":"k3j2Hs9dQz"}}\n\n'
    records = [
        Request(1, 0, "POST", "/chats"),
        Response(1, 0, 200, {"content-type": "text/event-stream"}),
        *(Data(1, 0, part) for part in (opening[:9], opening[9:30], opening[30:])),
        Request(2, 0, "GET", "/chats/k3j2Hs9dQz"),
    ]
    assert list(Redactor().records(records))[-1].url == resume


@pytest.mark.parametrize("word", ["GATE=k3j2Hs9dQz", "http://h/k3j2Hs9dQz", "'k3j2Hs9dQz'"])
def test_a_command_holds_a_secret_under_any_name(word):
    plain = "LOG=debug bin/serve --port=8000 my_app.main:app --store redis://127.0.0.1:6379/0"
    assert list(secrets_in_commands(Settings(target_cmd=f"{plain} {word}"))) == ["k3j2Hs9dQz"]


def test_an_email_address_in_a_request_is_hidden_in_the_stream():
    request = Request(1, 0, "GET", "/?who=bo%40mail.example", {"x-user": "ann@mail.example"})
    assert b"@" not in body(redact(b"data: ann@mail.example bo@mail.example\n\n", request=request))
