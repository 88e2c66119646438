"""The cycle's own frames: filling them, and checking what comes back. Nothing here does I/O."""

from enum import IntEnum
from typing import Annotated

from servocell.bus.ethercat.datagram import (
    AL_ERROR,
    AL_STATE_MASK,
    FIRST_CYCLIC_INDEX,
    FRAME_HEADER_BYTES,
    HEADER_BYTES,
    INDEX_OFFSET,
    MAX_FRAME_BYTES,
    Verb,
)
from servocell.contract.codes import MAX_AXES, AlState, MasterState
from servocell.contract.layout import U8, Array, Record, layout
from servocell.cycle.image import Image, read
from servocell.cycle.jit import compiled

MAX_FRAMES = 8
MAX_MEMBERS = MAX_AXES + 1

_FRAME_BITS, _INDEX_BITS = 3, 7
_LENGTH_MASK = 0x07FF
_STATUS_MASK = AL_STATE_MASK | AL_ERROR
_UNMAPPED_STATES = AlState.INIT | AlState.PREOP
_OP = int(AlState.OP)
_LRD = int(Verb.LRD)


class Purpose(IntEnum):
    PROCESS_DATA = 0
    CLOCK = 1  # reads the reference clock, and writes it to the other slaves
    SUMMARY = 2  # counts the slaves, and ORs their AL states
    STATE = 3  # one slave's, where held slaves would hide it in the summary


@layout
class Part(Record):
    """A datagram."""

    purpose: Purpose
    verb: int
    at: int  # where it starts in its frame
    size: int  # of its data
    readers: int  # the working counter of a plain read


@layout
class Member(Record):
    """A slave's share of the image, and where that travels."""

    frame: int
    image_output: int
    image_input: int
    frame_output: int
    frame_input: int
    output_bytes: int
    input_bytes: int


@layout
class Frame(Record):
    answered: bool
    size: int
    part_count: int
    parts: Annotated[Array[Part], MAX_MEMBERS + 5]
    data: Annotated[Array[U8], MAX_FRAME_BYTES]


@layout
class Plan(Record):
    """Housekeeping changes it only while nothing is being sent."""

    wkc_expected: int
    min_slaves: int
    max_slaves: int
    held_states: int  # AL status bits that slaves which are not ours may show
    member_count: int
    frame_count: int
    members: Annotated[Array[Member], MAX_MEMBERS]
    frames: Annotated[Array[Frame], MAX_FRAMES]


@layout
class Wire(Record):
    live: bool
    socket: int
    state: MasterState  # how far housekeeping has brought the bus; frames go out from PREOP on
    al_states: Annotated[Array[AlState], MAX_MEMBERS]  # as housekeeping last read them
    plan: Plan

    sequence: int
    awaited: int  # frames that are still out
    replies: int  # exchanges that came back whole, ever
    mapped: bool  # in the last reply, every slave of ours was in SAFEOP or OP,
    running: bool  # and in OP
    slaves_seen: int
    summary: int
    timed: bool  # this exchange has read the reference clock:
    reference_ns: int
    reply: Annotated[Array[U8], MAX_FRAME_BYTES]

    # For system calls: where this record lies, a pollfd, and a copy of errno.
    address: int
    poll: int
    errno: int


@compiled
def fill(wire: Wire, image: Image) -> None:
    """Until the outputs are valid, the frames only read."""
    plan = wire.plan
    wire.sequence += 1
    wire.awaited, wire.timed = plan.frame_count, False
    image.send_code = image.wkc_actual = 0
    image.wkc_expected = plan.wkc_expected
    image.inputs_valid = True
    for number in range(plan.frame_count):
        frame = plan.frames[number]
        frame.answered = False
        # The first index names the frame. The others widen the sequence, so that no reply from
        # before a stall can pass for a new one.
        tag = wire.sequence << _FRAME_BITS | number
        for part in frame.parts[: frame.part_count]:
            writes = image.outputs_valid or part.purpose != Purpose.PROCESS_DATA
            frame.data[part.at] = part.verb if writes else _LRD
            frame.data[part.at + 1] = FIRST_CYCLIC_INDEX | tag & FIRST_CYCLIC_INDEX - 1
            tag >>= _INDEX_BITS
    if image.outputs_valid:
        for member in plan.members[: plan.member_count]:
            data = plan.frames[member.frame].data
            for byte in range(member.output_bytes):
                data[member.frame_output + byte] = image.outputs[member.image_output + byte]


@compiled
def accept(wire: Wire, image: Image, size: int) -> None:
    """Take the `size` bytes in `wire.reply`, if they answer a frame that is still out."""
    plan, reply = wire.plan, wire.reply
    number = reply[INDEX_OFFSET] & MAX_FRAMES - 1
    frame = plan.frames[number]
    if number >= plan.frame_count or frame.answered or not _echoes(frame, reply, size):
        return
    frame.answered = True
    if wire.awaited == plan.frame_count:
        wire.mapped = wire.running = True
    wire.awaited -= 1
    for part in frame.parts[: frame.part_count]:
        data = part.at + HEADER_BYTES
        count = read(reply, data + part.size, 2)
        if part.purpose == Purpose.PROCESS_DATA:
            image.wkc_actual += count
            image.inputs_valid &= count >= part.readers
        elif part.purpose == Purpose.CLOCK:
            wire.timed = count > 0
            wire.reference_ns = read(reply, data, 7) | (reply[data + 7] & 0x3F) << 56
        else:
            status, present = read(reply, data, 1) & _STATUS_MASK, count == 1
            if part.purpose == Purpose.SUMMARY:
                wire.slaves_seen, wire.summary = count, status
                status &= ~plan.held_states
                present = plan.min_slaves <= count <= plan.max_slaves
            wire.mapped &= present and not status & _UNMAPPED_STATES
            wire.running &= present and status == _OP
    if wire.mapped:
        for member in plan.members[: plan.member_count]:
            if member.frame == number:
                for byte in range(member.input_bytes):
                    image.inputs[member.image_input + byte] = reply[member.frame_input + byte]


@compiled
def conclude(wire: Wire, image: Image) -> None:
    """Whatever has not come back by now is lost."""
    state = wire.state
    whole = state >= MasterState.PREOP and wire.awaited == 0
    wire.replies += whole
    image.inputs_valid &= whole and wire.mapped and state >= MasterState.SAFEOP
    if state < MasterState.SAFEOP:  # A drive may come back at any position.
        image.outputs_valid = False
    if state < MasterState.PREOP:
        image.send_code = image.wkc_actual = 0
    image.master_state = state
    if state == MasterState.OP and not wire.running:
        image.master_state = MasterState.ERROR
    for member in range(MAX_MEMBERS):
        image.al_states[member] = wire.al_states[member]


@compiled
def _echoes(frame: Frame, reply: Array[int], size: int) -> bool:
    """Slaves change addresses, data and counters, but never a verb, an index or a length."""
    sent = frame.data
    same = size >= frame.size
    same &= read(reply, FRAME_HEADER_BYTES - 4, 4) == read(sent, FRAME_HEADER_BYTES - 4, 4)
    for part in frame.parts[: frame.part_count]:
        same &= read(reply, part.at, 2) == read(sent, part.at, 2)
        same &= read(reply, part.at + 6, 2) & _LENGTH_MASK == part.size
    return same
