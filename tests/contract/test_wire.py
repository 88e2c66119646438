import pickle
from urllib.parse import unquote

import msgspec
import pytest

from servocell.contract import wire
from servocell.contract.jog import JOG_FRAME_BYTES, JogFrame
from servocell.contract.layout import offset_of
from servocell.contract.reasons import Reason, Refusal


def test_an_identity_is_written_whole_or_as_an_empty_object():
    assert msgspec.to_builtins(wire.Identity().for_reply()) == {}
    assert len(msgspec.to_builtins(wire.Identity(plan_id="a").for_reply())) == 8


def test_a_request_leaves_out_what_it_does_not_use_and_ends_with_its_points():
    request = wire.Request("s", "o", points=[wire.Point(0, [1.0])], axis_mask=1)
    assert msgspec.json.encode(request) == (
        b'{"schema":"s","operation":"o","axis_mask":1,"points":[{"time_ns":0,"position":[1.0]}]}'
    )


def test_integers_in_a_request_are_exactly_64_bits():
    assert msgspec.convert({"handle": 2**64 - 1}, wire.Request).handle == 2**64 - 1
    for fields in {"handle": 2**64}, {"handle": -1}, {"binding": {"revision": 2**64}}:
        with pytest.raises(msgspec.ValidationError):
            msgspec.convert(fields, wire.Request)


def test_an_explanation_stays_one_bounded_header_value():
    assert unquote(wire.encode_explanation("J1: 5 ‰ of 100%\r\n")) == "J1: 5 ‰ of 100%\r\n"
    value = wire.encode_explanation("\r\n\ud800" + "😀" * 10_000)
    assert value.isascii() and value.isprintable() and len(value) < 8000


def test_the_jog_frame_has_its_documented_offsets():
    offsets = [offset_of(JogFrame, name) for name in JogFrame.__annotations__]
    assert [*offsets, JOG_FRAME_BYTES] == [0, 32, 48, 56, 64, 72, 80, 88, 92, 96, 224]


def test_a_refusal_knows_its_leading_label_and_survives_pickling():
    refusal = pickle.loads(pickle.dumps(Refusal("busy: reason 5", data=[1], sequence=2)))
    assert (refusal.reason, refusal.data, refusal.sequence) == (Reason.BUSY, [1], 2)
    assert Reason.BUSY.remedy in refusal.explanation
    assert Refusal("invalid RTCore axis mask").reason is None
    assert len(Reason) == 153
