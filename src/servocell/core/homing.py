"""Native Home: leading each drive through its profile's transaction, one axis at a time."""

import asyncio
import logging
from collections.abc import Callable

from servocell.bus.mailbox import Mailbox, SdoAbort, read_object, write_object
from servocell.config.compiled import (
    STATUS_TIMEOUT_MS,
    Axis,
    ControlwordSequence,
    HomeStep,
    NativeHome,
    RefreshTruth,
    ReleaseServiceOverride,
    RestoreMode,
    SetMode,
    WaitSdo,
    WaitStatusword,
    WriteSdo,
)
from servocell.contract.codes import BrakeState, Commissioning, DriveState, HomeAbort
from servocell.core.encoders import STILL_COUNTS, Unreadable, read_encoder
from servocell.core.engine import Engine
from servocell.cycle.cia402 import DISABLE_VOLTAGE, START_HOMING
from servocell.cycle.workspace import Report, Topic

log = logging.getLogger(__name__)

_MS = 1_000_000
_HOLD_NS = 50 * _MS
_MIN_HOLD_CYCLES = 8
_POLL_S = 0.005
_SDO_TIMEOUT_NS = 5_000 * _MS
_SDO_POLL_S = 0.02
_STILL_NS = 100 * _MS
_STILL_TIMEOUT_NS = 500 * _MS
_STALE_PATIENCE_NS = 500 * _MS
_TARGET_REACHED = 1 << 10
_ATTAINED = 1 << 12
_HOMING_ERROR = 1 << 13


class HomeFailed(Exception):
    def __init__(self, code: HomeAbort, problem: str) -> None:
        super().__init__(problem)
        self.code = code


def home_offset(axis: Axis, truth: int) -> int:
    """What makes the drive's reference read as the axis's `home_position`."""
    home_counts = round(axis.home_position * axis.counts_per_unit * axis.sign)
    return axis.profile.home_truth_sign * truth + home_counts


async def run_home(engine: Engine, mailbox: Mailbox) -> None:
    """Carry out the job that the cycle has accepted. The first failure ends it."""
    job, mask = engine.cell.home.sequence, engine.cell.home.mask
    ended = Report(topic=Topic.HOME_ENDED, job=job, axis=-1)
    for index, axis in enumerate(engine.machine.axes):
        if mask >> index & 1 and axis.profile.native_home:
            try:
                await _Homing(engine, mailbox, index, axis.profile.native_home).run()
            except (HomeFailed, SdoAbort) as failure:
                log.warning("Home failed on %s: %s", axis.name, failure)
                ended.axis, ended.value = index, failure.code
                break
    await engine.deliver(ended)


class _Homing:
    def __init__(self, engine: Engine, mailbox: Mailbox, index: int, recipe: NativeHome) -> None:
        self._engine, self._mailbox, self._index, self._recipe = engine, mailbox, index, recipe
        self._cell = engine.cell
        self._axis = engine.machine.axes[index]
        self._state = engine.cell.axes[index]
        self._sent: tuple[int, int] | None = None
        self._mode, self._controlword = recipe.commissioning_mode, DISABLE_VOLTAGE
        self._truth: int | None = None
        self._started_ns = 0
        self._stale = False  # "attained" has been on show since before this homing began

    async def run(self) -> None:
        await self._drive()
        await self._wait(self._is_off, HomeAbort.DISARM_PRECONDITION_TIMEOUT, "switch off")
        for step in self._recipe.transaction:
            await self._perform(step)
        await self._perform(ReleaseServiceOverride())
        await self._wait(self._is_off, HomeAbort.RELEASE_FAILED, "switch off")

        found = Report(topic=Topic.HOME_FOUND, job=self._cell.home.sequence, axis=self._index)
        truth = await self._read_truth() if self._truth is None else self._truth
        found.offsets[self._index] = home_offset(self._axis, truth)
        if self._axis.encoder:
            found.origins[self._index] = await self._encoder_origin()
        await self._engine.deliver(found)
        self._check_permission()

    async def _perform(self, step: HomeStep) -> None:
        self._check_permission()
        slave = self._axis.slave_position
        match step:
            case SetMode() | RestoreMode():
                self._mode = step.value
                await self._drive()
            case ControlwordSequence():
                for controlword in step.values:
                    if controlword & ~self._controlword & START_HOMING:
                        await self._before_start()
                    self._controlword = controlword
                    await self._drive()
            case WriteSdo():
                await write_object(self._mailbox, slave, step, step.value)
            case WaitSdo():
                deadline_ns = self._cell.now_ns + _SDO_TIMEOUT_NS
                while await read_object(self._mailbox, slave, step) != step.value:
                    if self._cell.now_ns > deadline_ns:
                        problem = f"object 0x{step.index:04X} never became {step.value}"
                        raise HomeFailed(HomeAbort.SDO_TIMEOUT, problem)
                    await self._pause(_SDO_POLL_S)
            case WaitStatusword():
                await self._wait_for_status(step)
            case RefreshTruth():
                self._truth = await self._read_truth()
            case ReleaseServiceOverride():
                self._mode, self._controlword = self._recipe.steady_state_mode, DISABLE_VOLTAGE
                await self._drive()

    async def _drive(self) -> None:
        """Send a new mode or controlword, and hold it until even a slow drive has seen it."""
        if self._sent == (self._mode, self._controlword):
            return
        self._sent = self._mode, self._controlword
        await self._engine.deliver(
            Report(
                topic=Topic.HOME_DRIVES,
                job=self._cell.home.sequence,
                axis=self._index,
                mode=self._mode,
                controlword=self._controlword,
            )
        )
        end = self._cell.cycle + max(_HOLD_NS // self._cell.cycle_ns, _MIN_HOLD_CYCLES)
        await self._wait(
            lambda: self._cell.cycle >= end and self._state.feedback.mode == self._mode,
            HomeAbort.STATUS_TIMEOUT,
            f"show mode {self._mode}",
        )

    async def _before_start(self) -> None:
        await self._wait(
            lambda: self._state.brake.state == BrakeState.RELEASED,
            HomeAbort.STATUS_TIMEOUT,
            "release its brake",
        )
        self._started_ns = self._cell.now_ns
        self._stale = bool(self._state.feedback.statusword & _ATTAINED)

    async def _wait_for_status(self, step: WaitStatusword) -> None:
        feedback = self._state.feedback
        homing = bool(self._controlword & START_HOMING)
        reference = abs(await self._read_truth()) if homing and self._stale else 0

        def arrived() -> bool:
            word = feedback.statusword
            if homing and word & _HOMING_ERROR:
                problem = f"the drive reports a homing error (statusword 0x{word:04X})"
                raise HomeFailed(HomeAbort.STATUS_TIMEOUT, problem)
            if word & step.all_set_mask != step.all_set_mask or word & step.all_clear_mask:
                return False
            # A success that never went away proves nothing: the position has to.
            return not (homing and self._stale) or (
                bool(word & _TARGET_REACHED)
                and abs(abs(feedback.position) - reference) <= STILL_COUNTS
                and self._cell.now_ns - self._started_ns >= _STALE_PATIENCE_NS
            )

        goal = f"set 0x{step.all_set_mask:04X} within {step.timeout_ms} ms"
        await self._wait(arrived, HomeAbort.STATUS_TIMEOUT, goal, step.timeout_ms * _MS)

    async def _encoder_origin(self) -> int:
        if self._axis.brake:
            await self._wait_until_still()
        for tries_left in range(4, -1, -1):
            try:
                return (await read_encoder(self._engine, self._mailbox, self._index)).origin
            except Unreadable as failure:
                problem = f"its absolute encoder is {failure}"
                if tries_left:
                    await self._pause(_SDO_POLL_S)
        raise HomeFailed(HomeAbort.FINAL_SAMPLE_INVALID, problem)

    async def _wait_until_still(self) -> None:
        feedback = self._state.feedback
        rest, since_ns = feedback.position, self._cell.now_ns

        def still() -> bool:
            nonlocal rest, since_ns
            if abs(feedback.position - rest) > STILL_COUNTS:
                rest, since_ns = feedback.position, self._cell.now_ns
            return self._cell.now_ns - since_ns >= _STILL_NS

        await self._wait(still, HomeAbort.FINAL_SAMPLE_INVALID, "stand still", _STILL_TIMEOUT_NS)

    async def _read_truth(self) -> int:
        return await read_object(
            self._mailbox, self._axis.slave_position, self._recipe.truth_source
        )

    def _is_off(self) -> bool:
        return self._state.feedback.state != DriveState.OPERATION_ENABLED

    async def _wait(
        self,
        condition: Callable[[], bool],
        code: HomeAbort,
        goal: str,
        timeout_ns: int = STATUS_TIMEOUT_MS * _MS,
    ) -> None:
        deadline_ns = self._cell.now_ns + timeout_ns
        self._check_permission()
        while not condition():
            if self._cell.now_ns > deadline_ns:
                word = self._state.feedback.statusword
                raise HomeFailed(code, f"the drive did not {goal} (statusword 0x{word:04X})")
            await self._pause(_POLL_S)

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self._check_permission()
        self._stale &= bool(self._state.feedback.statusword & _ATTAINED)

    def _check_permission(self) -> None:
        if self._cell.home.phase != Commissioning.ACTIVE:
            raise HomeFailed(HomeAbort.PERMISSION_LOST, "it was stopped")
