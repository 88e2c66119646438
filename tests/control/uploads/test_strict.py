import pytest

from servocell.contract.reasons import Refusal
from servocell.contract.wire import Request
from servocell.control.uploads.strict import decode_strict, envelope_prefix

REFUSED = {
    "invalid_request_envelope": [
        b"",
        b"[]",
        b"null",
        b"{1:2}",
        b'{"schema":',
        b'{"other":1}',
        b'{"binding":{"other":1}}',
        b'{"generation":1.0}',
        b'{"generation":18446744073709551616}',
        b'{"generation":' + b"9" * 5000 + b"}",
        b'{"velocity":[NaN]}',
        b'{"velocity":' + b"[" * 9000,
        b'{"controller":"\xff"}',
        b'{"\xff":1}',
    ],
    "duplicate_request_field": [
        b'{"handle":1,"handle":1}',
        b'{"handle":1,"h\\u0061ndle":2}',
        b'{"identity":{"plan_id":"a","plan_id":"b"}}',
    ],
    "trailing_request_data": [b"{}{}", b"{} x", b"{}\x0c"],
    "invalid_request_id": [
        b'{"request_id":%b}' % value
        for value in (b"null", b"1", b'""', b'"a\\n"', b'"\xc3\xa4"', b'"%b"' % (b"a" * 65))
    ],
    "telemetry_label_invalid": [b'{"label":"\xff"}', b'{"label":"\\ud800"}'],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_body_gets_its_reason(reason):
    for body in REFUSED[reason]:
        with pytest.raises(Refusal) as caught:
            decode_strict(body, Request)
        assert caught.value.reason == reason, body


def test_a_sound_body_is_decoded_exactly():
    body = b' {"label":"\\ud83d\\ude00:\\"","generation":18446744073709551615}\r\n'
    assert decode_strict(body, Request) == Request(label='\U0001f600:"', generation=2**64 - 1)


@pytest.mark.parametrize(
    ("start", "fields"),
    [
        (b' { "a" : {"points":1} , "b":"x", "points":[{', {"a": {"points": 1}, "b": "x"}),
        (b'{"p\\u006fints":[],"a":1}', {}),
        (b'{"a":1,"b":23', {"a": 1}),
        (b'{"a":1} "b":2,', {"a": 1}),
        (b'{"a":1,' + b" " * 16384 + b'"b":2,', {"a": 1}),
    ],
    ids=["nested", "escaped", "cut off", "ended", "too late"],
)
def test_the_prefix_holds_the_complete_fields_before_the_points(start, fields):
    assert envelope_prefix(start) == fields


def test_a_prefix_may_not_repeat_a_key():
    with pytest.raises(Refusal, match="duplicate_request_field"):
        envelope_prefix(b'{"session":"a","session":"b","points":[')
