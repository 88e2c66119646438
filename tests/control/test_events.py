import asyncio
import json

from servocell.control.adapter import MAX_EVENT_STREAMS
from servocell.control.events import MAX_BATCH_EVENTS, RETAINED_EVENTS
from tests.control.served import line, owned, powered, provokes, served


async def message(stream):
    text = (await stream.content.readuntil(b"\n\n")).decode()
    return dict(line.split(": ", 1) for line in text.strip().split("\n"))


async def test_each_transition_gives_one_event_in_order():
    async with powered() as api:
        await api.stop()
        await api.do("release")
        events = await api.events()
        assert [(event["type"], event.get("grant", event.get("enable"))) for event in events] == [
            ("adapter_incarnation_changed", None),
            ("grant_acquired", {"generation": 1, "stopping": False}),
            ("enable_changed", {"enabled_mask": 3, "armed": False}),
            ("arm_changed", {"enabled_mask": 3, "armed": True}),
            ("grant_revoked", {"generation": 1, "stopping": False}),
            ("enable_changed", {"enabled_mask": 0, "armed": False}),
            ("arm_changed", {"enabled_mask": 0, "armed": False}),
            ("grant_acquired", {"generation": 2, "stopping": False}),
            ("grant_released", {"generation": 2, "stopping": False}),
        ]
        assert api.fence["session"] not in json.dumps(events)


async def test_a_fault_is_reported_with_the_execution_that_it_ended():
    async with powered() as api:
        await api.start(line(0.5, 2))
        await api.inject("drive_alarm", axis=1)
        events = {event["type"]: event for event in await api.events()}
        recovery = "reset_after_condition_clears"
        fault = {"bit": 7, "axis_mask": 2, "recovery_class": recovery}
        assert events["fault_latched"]["fault"] == fault
        execution = events["execution_faulted"]["execution"]
        assert (execution["handle"], execution["fault_bits"]) == (1, 1 << 7)
        assert [each["recovery"] for each in execution["recovery"]] == [recovery]


async def test_loss_is_reported_exactly():
    async with owned() as api:
        api.renewing = False
        for _ in range(300):
            await api.do("renew")
        latest = await api.cursor()
        newest_lost = latest - RETAINED_EVENTS
        batch = await api.get("/v1/events?after=10")
        loss, *kept = batch["events"]
        assert (loss["type"], loss["sequence"]) == ("events_dropped", newest_lost)
        lost = {"first_lost_sequence": 11, "last_lost_sequence": newest_lost}
        assert loss["events_dropped"] == lost
        expected = range(newest_lost + 1, newest_lost + MAX_BATCH_EVENTS)
        assert [event["sequence"] for event in kept] == list(expected)
        assert batch["next_sequence"] == expected[-1]
        just_in_time = await api.get(f"/v1/events?after={newest_lost}")
        assert just_in_time["events"][0]["sequence"] == newest_lost + 1
        empty = await api.get(f"/v1/events?after={latest}")
        assert (empty["events"], empty["next_sequence"]) == ([], latest)


@provokes("invalid_event_cursor", "event_cursor_ahead")
async def test_a_cursor_is_one_decimal_number_that_has_been_reached():
    async with served() as api:
        for route in "/v1/events", "/v1/events/stream":
            for bad in "", "-1", "%2B1", "1.0", "١", "1&after=1", 2**64, "9" * 5000:  # noqa: RUF001
                (await api.request("GET", f"{route}?after={bad}")).refused("invalid_event_cursor")
            (await api.request("GET", f"{route}?after=2")).refused("event_cursor_ahead")


async def test_the_stream_sends_the_backlog_and_then_each_event_at_once():
    async with owned() as api, api.http.get("http://localhost/v1/events/stream?after=1") as stream:
        assert stream.content_type == "text/event-stream"
        assert (await message(stream))["event"] == "grant_acquired"
        await api.do("mark_telemetry", label="two\n\nlines")
        async with asyncio.timeout(0.001):
            mark = await message(stream)
        assert (mark["id"], mark["event"]) == ("3", "telemetry_mark")
        assert json.loads(mark["data"]) == (await api.events())[-1]


async def test_streams_are_limited_and_a_reader_that_left_frees_its_place():
    async with served() as api:
        url = "http://localhost/v1/events/stream"
        streams = [await api.http.get(url) for _ in range(MAX_EVENT_STREAMS)]
        (await api.request("GET", "/v1/events/stream")).refused("busy")
        for stream in streams:
            stream.close()
        await asyncio.sleep(1.1)
        async with api.http.get(url) as stream:
            assert stream.status == 200
