"""Captures, which have no witness: each symptom beside its sound twin."""

from rules.server_kit import EVENTS, FEED, Sent, capture, numbered, run, steps, without

RUN = run(*steps(6))


def cut_after(events, endpoint=FEED, **options):
    return capture(endpoint).connection(events, at=20, end="server rst", **options)


def test_ids_skipped():
    assert cut_after(numbered(1, 4)).connection(numbered(5, 8), cursor="4").findings() == []
    skipping = cut_after(numbered(1, 4)).connection(numbered(7, 8), cursor="4")
    assert skipping.findings() == ["warning resume-complete/ids-skipped"]


def beside_another_tab(resumed, credential):
    headers = {"authorization": credential}
    trace = capture(FEED).connection(numbered(1, 9), at=19, pace=15, headers=headers)
    trace.connection(numbered(1, 4), at=20, end="server rst", headers=headers)
    return trace.connection(resumed, cursor="4", headers=headers).findings()


def test_lost_where_another_reader_got_it():
    assert beside_another_tab(numbered(5, 9), "Bearer ann") == []
    assert beside_another_tab(numbered(7, 9), "Bearer ann") == ["error resume-complete/lost"]


def test_lost_or_private():
    assert beside_another_tab(numbered(5, 9), "Bearer ***") == []
    found = beside_another_tab(numbered(7, 9), "Bearer ***")
    assert found == ["warning resume-complete/lost-or-private"]


def test_lost_from_a_replay():
    assert cut_after(RUN[:7], EVENTS).connection(RUN).findings() == []
    lossy = cut_after(RUN[:7], EVENTS).connection(without(RUN, 3))
    assert lossy.findings() == ["error resume-complete/lost"]


def test_covered_resent():
    resent = cut_after(numbered(1, 4)).connection(numbered(3, 8), cursor="4")
    assert resent.findings() == ["error resume-exclusive/covered-resent"]


def test_ids_reused():
    others = [Sent("item", f"other {number}", str(number)) for number in range(1, 5)]
    trace = cut_after(numbered(1, 4)).connection(others, cursor="4")
    assert trace.findings() == ["warning id-unique/ids-reused"]


def test_overlap_where_no_request_was_captured():
    def findings(later):
        trace = cut_after(numbered(1, 4), captured=False)
        return trace.connection(later, captured=False).findings()

    assert findings(numbered(5, 8)) == []
    assert findings(numbered(3, 8)) == ["warning resume-exclusive/overlap"]
