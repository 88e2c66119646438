import math

import pytest

from servocell.contract.codes import JogReason
from servocell.contract.jog import StreamFrame
from tests.control.served import powered
from tests.control.test_jog import refusal_of

BEGIN = "begin_stream", "/v1/ext/control"


def target(api, *position):
    return api.frame(velocity=()) + bytes(StreamFrame(position=position))[224:]


async def test_targets_are_followed_and_the_stream_shows_as_a_jog():
    async with powered() as api:
        since = await api.cursor()
        generation = await api.begin_jog(*BEGIN)
        await api.datagram(target(api, 0.0))
        for _ in range(120):
            await api.datagram(target(api, 0.1))
        status = await api.status()
        assert status["motion"]["mode"] == 3
        assert status["axes"][0]["logical_target"] == pytest.approx(0.1, abs=1e-6)
        await api.do("end_jog", jog_generation=generation)
        assert (await api.idle())["jog_ingress"]["refused"] == 0
        kinds = [event["type"] for event in await api.events(since)]
        assert kinds == ["jog_begin", "jog_ramping", "jog_end"]


async def test_every_bad_target_is_counted_and_none_displaces_a_good_one():
    async with powered() as api:
        await api.begin_jog(*BEGIN)
        assert await refusal_of(api, target(api, 0.5)) == JogReason.NOT_READY
        for frame in api.frame(), target(api, math.nan), target(api, 0, 0.1), target(api, 0) + b"x":
            assert await refusal_of(api, frame) == JogReason.INVALID_VECTOR
        await api.datagram(target(api, 0.01), target(api, 2.1), target(api, -2.1))
        assert (await api.get("/v1/jog/ingress"))["refused"] == 7
        assert api.core.cell.axes[0].goal == 0.01


async def test_a_jog_takes_no_stream_frame():
    async with powered() as api:
        await api.begin_jog()
        assert await refusal_of(api, target(api, 0.0)) == JogReason.INVALID_VECTOR
