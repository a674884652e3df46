import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_harness.model.trace import Call, Data, End, Fired, Message, Request, Response, Seen
from stream_harness.traces.filler import agree
from stream_harness.traces.redaction import BatchRedactor, Redactor
from stream_harness.traces.secrets import SEARCHES, worth_trying

KEY = "Zq7planted/Key+9f3aXw=="
REQUEST = Request(1, 0, "GET", "/", {"x-api-key": KEY})
SECRETS = [
    (json.dumps({"echo": KEY}), "planted"),
    (json.dumps({"echo": KEY}).replace("/", "\\/"), "planted"),
    (json.dumps({"echo": f"/next?a={quote(KEY, safe='')}"}), "planted"),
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
]


WORDS = [word for words in SEARCHES.values() for word in words]


@pytest.mark.parametrize("search", SEARCHES)
@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.data())
def test_no_search_that_could_find_something_is_skipped(search, data):
    # Hypothesis cannot generate from a look-behind or a possessive repeat.
    plain = re.sub(rb"\(\?<[=!][^)]*\)", b"", search).replace(b"}+", b"}")
    found = data.draw(st.from_regex(plain, fullmatch=True))
    starts = {word[:size] for word in [*WORDS, b"r"] for size in range(len(word) + 1)}
    texts = [start + found for start in starts if re.search(search, start + found)]
    assert texts
    assert [text for text in texts if search not in worth_trying(text)] == []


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
        assert body(redact(event[:edge])) == whole[:edge]


@pytest.mark.parametrize(("payload", "telltale"), SECRETS)
def test_a_byte_a_batch_is_hidden_alike(payload, telltale):
    event = f"data: {payload}\n\n".encode()
    batches = BatchRedactor(Redactor([KEY]))
    feed = [[Data.of(1, 0, bytes([byte]))] for byte in event] + [[]]
    assert body(r for batch in feed for r in batches.swap(batch)) == body(redact(event))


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
    request = Request(1, 0, "GET", f"/?cursor={cursor}&resume_token=7", {"last-event-id": cursor})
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
    assert hidden[1].url == "/s?sig=********&since=4"
    assert hidden[1].headers["authorization"] == "Basic " + "*" * 16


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
        assert redactor.text("x" * n + secret) == "x" * n + secret[:3] + "*" * (len(secret) - 3)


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
    assert "sesame" not in hidden and hidden.endswith("user=bob") and len(hidden) == len(url + body)


@pytest.mark.parametrize("name", ["ticket", "sse_ticket", "pwd"])
def test_a_credential_in_place_of_the_header_that_eventsource_cannot_send_is_hidden(name):
    [request] = Redactor().records([Request(1, 0, "GET", f"/feed?{name}=planted-0123456789")])
    assert "planted" not in request.url
