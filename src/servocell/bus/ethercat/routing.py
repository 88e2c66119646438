"""Where each slave's process data lies: in the logical address space, and in the cycle's frames."""

from collections.abc import Sequence
from typing import NamedTuple

from servocell.bus.ethercat.datagram import (
    COUNTER_BYTES,
    FIRST_STATION,
    FRAME_HEADER_BYTES,
    HEADER_BYTES,
    MAX_FRAME_BYTES,
    Datagram,
    Register,
    Verb,
    frame,
)
from servocell.bus.ethercat.topology import label
from servocell.bus.ethercat.wire import MAX_MEMBERS, Frame, Member, Part, Plan, Purpose
from servocell.config.compiled import EtherCat, Machine
from servocell.config.errors import ConfigError

_OVERHEAD = HEADER_BYTES + COUNTER_BYTES
# Left for process data, beside three datagrams to hold it, the clock, the summary and the states.
_ROOM = MAX_FRAME_BYTES - FRAME_HEADER_BYTES - 5 * _OVERHEAD - 10 - MAX_MEMBERS * (_OVERHEAD + 2)
_COUNTS = {Verb.LRW: 3, Verb.LWR: 1, Verb.LRD: 1}  # what one slave adds to the working counter


class Device(NamedTuple):
    """A slave that we exchange process data with."""

    position: int
    name: str
    ethercat: EtherCat

    def __str__(self) -> str:
        return label(self.position, self.name)


class Route(NamedTuple):
    """Logical addresses."""

    outputs: int
    inputs: int


def devices(machine: Machine) -> list[Device]:
    """In the order of the process image."""
    found = [Device(axis.slave_position, axis.name, axis.profile.ethercat) for axis in machine.axes]
    if machine.io and machine.io.ethercat:
        found.append(Device(machine.io.slave_position, "the I/O terminal", machine.io.ethercat))
    for device in found:
        if (size := _size(device)) > _ROOM:
            raise ConfigError(f"{device}: its PDOs take {size} bytes, and at most {_ROOM} fit")
    return found


def route(
    members: Sequence[Device], reference: int | None, with_states: bool
) -> tuple[Plan, list[Route]]:
    """No slave is split between frames. `reference` is the position of the reference clock."""
    plan = Plan(member_count=len(members))
    batches: list[list[int]] = [[]]
    outputs = inputs = 0
    for index, device in enumerate(members):
        if sum(_size(members[other]) for other in [*batches[-1], index]) > _ROOM:
            batches.append([])
        batches[-1].append(index)
        plan.members[index] = member = Member(
            frame=len(batches) - 1,
            image_output=outputs,
            image_input=inputs,
            output_bytes=device.ethercat.output_bytes,
            input_bytes=device.ethercat.input_bytes,
        )
        outputs, inputs = outputs + member.output_bytes, inputs + member.input_bytes

    plan.frame_count = len(batches)
    routes: list[Route] = []
    for number, batch in enumerate(batches):
        builder = _FrameBuilder(plan.frames[number], logical=number << 12)
        routes += builder.carry([(members[index], plan.members[index]) for index in batch])
        plan.wkc_expected += builder.wkc_expected
        if number == 0 and reference is not None:
            address = Register.SYSTEM_TIME << 16 | FIRST_STATION + reference
            builder.add(Purpose.CLOCK, Datagram(Verb.FRMW, address, bytes(8)))
        for index in batch if with_states else ():
            address = Register.AL_STATUS << 16 | FIRST_STATION + members[index].position
            builder.add(Purpose.STATE, Datagram(Verb.FPRD, address, bytes(2)))
        builder.add(Purpose.SUMMARY, Datagram(Verb.BRD, Register.AL_STATUS << 16, bytes(2)))
        builder.finish()
    return plan, routes


def _size(device: Device) -> int:
    return device.ethercat.output_bytes + device.ethercat.input_bytes


class _FrameBuilder:
    """A byte's logical address is the frame's own, plus its offset in the frame."""

    def __init__(self, target: Frame, logical: int) -> None:
        self.wkc_expected = 0
        self._frame, self._logical = target, logical
        self._datagrams: list[Datagram] = []
        self._end = FRAME_HEADER_BYTES

    def carry(self, batch: list[tuple[Device, Member]]) -> list[Route]:
        for verb, count in _COUNTS.items():
            riders = [
                (device.ethercat, member)
                for device, member in batch
                if device.ethercat.separate_read_write != (verb == Verb.LRW)
            ]
            start = end = self._end + HEADER_BYTES
            for ethercat, member in riders:
                first = end
                if verb != Verb.LRD:
                    member.frame_output, end = first, first + member.output_bytes
                if verb != Verb.LWR:
                    member.frame_input = first if ethercat.overlapping_map else end
                    end = max(end, member.frame_input + member.input_bytes)
            if riders:
                datagram = Datagram(verb, self._logical + start, bytes(end - start))
                self.add(Purpose.PROCESS_DATA, datagram, 0 if verb == Verb.LWR else len(riders))
                self.wkc_expected += count * len(riders)
        return [
            Route(self._logical + member.frame_output, self._logical + member.frame_input)
            for _, member in batch
        ]

    def add(self, purpose: Purpose, datagram: Datagram, readers: int = 0) -> None:
        self._frame.parts[len(self._datagrams)] = Part(
            purpose=purpose,
            verb=datagram.verb,
            at=self._end,
            size=len(datagram.data),
            readers=readers,
        )
        self._datagrams.append(datagram)
        self._end += datagram.size

    def finish(self) -> None:
        data = frame(self._datagrams)
        self._frame.part_count, self._frame.size = len(self._datagrams), len(data)
        self._frame.data[: len(data)] = data
