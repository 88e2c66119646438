"""The cycle's frames, against replies that are made by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from servocell.bus.ethercat.datagram import HEADER_BYTES, MAX_FRAME_BYTES, Verb
from servocell.bus.ethercat.routing import Device, route
from servocell.bus.ethercat.wire import Purpose, Wire, accept, conclude, fill
from servocell.config.compiled import EtherCat, PdoEntry
from servocell.contract.codes import AlState, MasterState
from servocell.cycle.image import Image


def device(position, outputs=7, inputs=9, **quirks):
    byte = (PdoEntry("", 0x2000, 0, 8),)
    layouts = {"rx_layout": byte * outputs, "tx_layout": byte * inputs}
    return Device(position, "", EtherCat(vendor_id=1, product_code=1, **layouts, **quirks))


class Loop:
    """Slaves that note their outputs, and answer with their position + 1 in every input byte."""

    def __init__(self, *devices):
        self.devices = devices or (device(0), device(1))
        plan, self.routes = route(self.devices, 0, True)
        plan.min_slaves = plan.max_slaves = len(self.devices)
        self.wire = Wire(plan=plan, state=MasterState.OP)
        self.image, self.received = Image(outputs_valid=True), {}

    def send(self, state=AlState.OP):
        fill(self.wire, self.image)
        plan = self.wire.plan
        return [self._answer(frame, state) for frame in plan.frames[: plan.frame_count]]

    def take(self, *replies):
        """Whether that completes the exchange."""
        for reply in replies:
            self.wire.reply[: len(reply)] = reply
            accept(self.wire, self.image, len(reply))
        conclude(self.wire, self.image)
        return self.image.wkc_actual == self.image.wkc_expected

    def _answer(self, frame, state):
        reply = bytearray(frame.data[: frame.size])
        for part in frame.parts[: frame.part_count]:
            data, count = part.at + HEADER_BYTES, 1
            if part.purpose == Purpose.PROCESS_DATA:
                count = self._process(reply, part, data)
            elif part.purpose != Purpose.CLOCK:
                reply[data] = state
                count = len(self.devices) if part.purpose == Purpose.SUMMARY else 1
            reply[data + part.size] = count
        return reply

    def _process(self, reply, part, data):
        verb, count = reply[part.at], 0
        logical = int.from_bytes(reply[part.at + 2 : part.at + 6], "little")
        for slave, way in zip(self.devices, self.routes, strict=True):
            if verb != Verb.LRD and 0 <= (at := way.outputs - logical) < part.size:
                self.received[slave.position] = reply[data + at :][: slave.ethercat.output_bytes]
                count += 2 if verb == Verb.LRW else 1
            if verb != Verb.LWR and 0 <= (at := way.inputs - logical) < part.size:
                size = slave.ethercat.input_bytes
                reply[data + at : data + at + size] = [slave.position + 1] * size
                count += 1
        return count


SIZES = st.integers(1, 120)


@settings(max_examples=40)
@given(st.lists(st.tuples(SIZES, SIZES, st.booleans(), st.booleans()), min_size=1, max_size=17))
def test_every_byte_reaches_its_own_slave_and_comes_back_to_its_own_place(slaves):
    loop = Loop(
        *[
            device(i, outputs, inputs, overlapping_map=overlap, separate_read_write=separate)
            for i, (outputs, inputs, overlap, separate) in enumerate(slaves)
        ]
    )
    outputs = b"".join(bytes([100 + i]) * each[0] for i, each in enumerate(slaves))
    inputs = b"".join(bytes([1 + i]) * each[1] for i, each in enumerate(slaves))
    loop.image.outputs[: len(outputs)] = outputs
    replies = loop.send()
    assert max(map(len, replies)) <= MAX_FRAME_BYTES
    assert loop.take(*reversed(replies)) and loop.image.master_state == MasterState.OP
    assert b"".join(loop.received[i] for i in range(len(slaves))) == outputs
    assert bytes(loop.image.inputs[: len(inputs)]) == inputs


def test_an_exchange_of_several_frames_needs_each_of_them_once():
    loop = Loop(*[device(i, 120, 120) for i in range(16)])
    first, *others = loop.send()
    assert len(others) == 3 and not loop.take(*others, *others) and not loop.image.inputs_valid
    assert loop.take(first)


def test_nothing_is_written_until_the_outputs_are_valid():
    loop = Loop(device(0), device(1, separate_read_write=True))
    loop.image.outputs_valid, loop.wire.state = False, MasterState.SAFEOP
    loop.take(*loop.send(AlState.SAFEOP))
    assert not loop.received and loop.image.inputs_valid


def test_a_reply_from_before_a_stall_is_never_taken_for_a_new_one():
    loop = Loop()
    [old] = loop.send()
    for _ in range(2100):
        fill(loop.wire, loop.image)
        assert not loop.take(old)


@pytest.mark.parametrize("at", [12, 14, 16, 17, 22, 60, 61, 66], ids=str)
def test_a_reply_with_a_changed_header_is_ignored(at):
    loop = Loop()
    [reply] = loop.send()
    reply[at] ^= 1
    assert not loop.take(reply) and not any(loop.image.inputs)


def test_a_short_reply_is_ignored():
    loop = Loop()
    [reply] = loop.send()
    assert not any(loop.take(reply[:size]) for size in range(len(reply)))


@pytest.mark.parametrize("state", [AlState.PREOP, AlState.SAFEOP, AlState.OP | 0x10])
def test_a_full_counter_outside_op_is_an_error(state):
    loop = Loop()
    assert loop.take(*loop.send(state)) and loop.image.master_state == MasterState.ERROR
