"""The cycle and its memory, as housekeeping sees them."""

import asyncio
import ctypes
import mmap
import os
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from servocell.bus.ethercat.wire import Wire
from servocell.bus.simulated import SimulatedBus
from servocell.config.compiled import Machine
from servocell.contract.layout import R, dtype_of, offset_of, size_of
from servocell.contract.telemetry import CycleRecord
from servocell.core.loop import run
from servocell.core.pace import Pace
from servocell.core.setup import new_cell
from servocell.cycle.jit import UNCOMPILED
from servocell.cycle.placement import place
from servocell.cycle.workspace import REPORT_SLOTS, Report, Workspace
from servocell.ipc import memory
from servocell.ipc.inventory import STATE_BYTES, Inventory, publish
from servocell.ipc.messages import Inbox
from servocell.ipc.ring import RingShape
from servocell.ipc.state import Cell


def untouched(kind: type[R]) -> R:
    """A zeroed record that costs memory only where it is used."""
    return kind.from_buffer(mmap.mmap(-1, size_of(kind), mmap.MAP_PRIVATE))


class Engine:
    """Housekeeping may read `cell` at any time, but changes it only through reports."""

    def __init__(self, machine: Machine, bus: SimulatedBus | Wire) -> None:
        self.machine = machine
        self.wire = bus if isinstance(bus, Wire) else Wire()
        self._simulated = SimulatedBus() if isinstance(bus, Wire) else bus
        first_state = new_cell(machine)
        first_state.live = self.wire.live
        text = msgspec.json.encode(machine)
        shape = RingShape.of(machine)
        machine_fd, machine_memory = memory.create("machine", len(text), others_write=False)
        state_fd, self._state = memory.create("state", STATE_BYTES, others_write=False)
        inbox_fd, inbox_memory = memory.create("inbox", size_of(Inbox), others_write=True)
        ring_fd, self.ring = memory.create("telemetry", shape.size, others_write=False)
        doorbell = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self.descriptors = [machine_fd, state_fd, inbox_fd, ring_fd, doorbell]
        machine_memory[:] = text
        self._state[: size_of(Cell)] = bytes(first_state)

        self.cell = Cell.from_buffer(self._state)
        self.inbox = Inbox.from_buffer(inbox_memory)
        self.work = untouched(Workspace)
        constants = place(machine).constant_outputs
        self.work.image.outputs[: len(constants)] = constants
        self.pace = Pace(clock_id=time.CLOCK_MONOTONIC, doorbell=doorbell)
        timespec: Any = self.pace
        self.pace.address = ctypes.addressof(timespec)
        self._records = _records(self.ring, shape)

    def load(self) -> None:
        """Compile the cycle, or fetch it from the cache, without running it."""
        self.pace.stop = True
        self.run()
        self.pace.stop = False

    def run(self) -> None:
        run(self.cell, self.work, self.inbox, self._records, self._simulated, self.wire, self.pace)

    def close(self) -> None:
        for fd in self.descriptors:
            os.close(fd)

    def plan_memory(self) -> range:
        """The addresses of the plan slots, which are most of the workspace and mostly unused."""
        work: Any = self.work
        start = ctypes.addressof(work)
        return range(start + offset_of(Workspace, "slots"), start + size_of(Workspace))

    def publish(self, inventory: Inventory) -> None:
        publish(self._state, inventory)

    async def snapshot(self) -> Cell:
        while not (cell := memory.snapshot(self._state)):
            await asyncio.sleep(self.machine.cycle_ns / 1e9)
        return cell

    async def post(self, report: Report) -> None:
        await self.until(lambda: self.work.reports_head - self.cell.reports_taken < REPORT_SLOTS)
        self.work.reports[self.work.reports_head % REPORT_SLOTS] = report
        memory.fence()
        self.work.reports_head += 1

    async def deliver(self, report: Report) -> None:
        """Post, and wait until the cycle has acted on it."""
        await self.post(report)
        await self.drained()

    async def drained(self) -> None:
        posted = self.work.reports_head
        await self.until(lambda: self.cell.reports_taken >= posted)

    async def until(self, condition: Callable[[], object]) -> None:
        """For what the cycle brings about within a few periods."""
        while not condition():
            await asyncio.sleep(self.machine.cycle_ns / 1e9)
        memory.fence()


def _records(ring: mmap.mmap, shape: RingShape) -> Any:
    """The slots as whole records. They overlap, but only in axes that the cell lacks."""
    if UNCOMPILED:
        return [CycleRecord.from_buffer(ring, slot * shape.stride) for slot in range(shape.slots)]
    return np.ndarray(shape.slots, dtype_of(CycleRecord), ring, strides=[shape.stride])
