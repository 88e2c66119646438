"""The EtherCAT state machine of a slave, and the AL status codes with which it refuses."""

from servocell.bus.emulator import clock, registers
from servocell.bus.emulator.registers import (
    AL_BOOT,
    AL_ERROR,
    AL_STATE_MASK,
    INPUT_BUFFER,
    MAILBOX_BYTES,
    OUTPUT_BUFFER,
    PROCESS_BYTES,
    REPLY_BUFFER,
    REQUEST_BUFFER,
    AlCode,
    Switch,
    Sync,
    SyncBit,
)
from servocell.bus.emulator.slave import Kind, Slave
from servocell.bus.emulator.sync_managers import REPLIES, REQUESTS, has, is_set_up, mark, set_full
from servocell.contract.codes import AlState
from servocell.cycle.image import read, write
from servocell.cycle.jit import compiled

_WATCHDOG_TICK_NS = 40


@compiled
def request(slave: Slave) -> None:
    """Act on a write to AL control."""
    control = slave.memory[registers.AL_CONTROL]
    wanted, state = control & AL_STATE_MASK, slave.state
    if slave.failed and not control & AL_ERROR and wanted != AlState.INIT:
        if wanted < state and wanted == AlState.PREOP:
            enter(slave, wanted, read(slave.memory, registers.AL_STATUS_CODE, 2))
        return
    code = _objection(slave, wanted)
    if code != AlCode.NONE:
        enter(slave, min(state, AlState.SAFEOP.value), code)
    elif wanted == AlState.OP and state == AlState.SAFEOP:
        if not slave.wants_op:
            slave.op_deadline_ns = slave.clock.now_ns + slave.op_timeout_ns
        enter(slave, state, code)
        slave.wants_op = True
    else:
        enter(slave, wanted, code)


@compiled
def enter(slave: Slave, state: int, code: int) -> None:
    """Show the state, as an error unless the code is NONE, and open only the buffers it allows."""
    if slave.state < AlState.SAFEOP:
        slave.has_outputs = slave.has_pulsed = False
        slave.phased_cycles = slave.new_outputs = 0
        for byte in range(PROCESS_BYTES):
            slave.inputs[byte] = 0
    slave.state = state  # type: ignore[assignment]
    slave.failed = code != AlCode.NONE
    slave.wants_op = False
    slave.sync_errors = 0
    write(slave.memory, registers.AL_STATUS, 2, state | AL_ERROR * slave.failed)
    write(slave.memory, registers.AL_STATUS_CODE, 2, code)

    if slave.kind != Kind.PASSIVE:
        no_inputs = state < AlState.SAFEOP
        mark(slave, slave.input_sync, Sync.PDI, Switch.ON, no_inputs)
        mark(slave, slave.output_sync, Sync.PDI, Switch.ON, no_inputs or slave.failed)
    if slave.has_mailbox:
        for number in range(REQUESTS, REPLIES + 1):
            mark(slave, number, Sync.PDI, Switch.ON, state == AlState.INIT)
            if state == AlState.INIT:
                set_full(slave, number, False)
                slave.mailbox.abandoned = slave.mailbox.asked
                slave.mailbox.counter = 0
                slave.mailbox.sessions += 1


@compiled
def check_buffers(slave: Slave) -> None:
    """The master has written to a sync manager, which may be one that is in use."""
    if slave.state >= AlState.PREOP and not _mailbox_is_set_up(slave):
        enter(slave, AlState.INIT.value, AlCode.INVALID_MAILBOX)
    elif slave.state >= AlState.SAFEOP and _process_data_objection(slave) != AlCode.NONE:
        enter(slave, AlState.PREOP.value, _process_data_objection(slave))


@compiled
def supervise(slave: Slave) -> None:
    """Grant OP once ready, or give up; and leave it when the outputs or the sync are lost."""
    fed = _is_fed(slave)
    slave.memory[registers.WATCHDOG_STATUS] = fed
    code = AlCode.NONE
    if slave.state == AlState.OP:
        if not fed:
            trips = registers.WATCHDOG_TRIPS
            slave.memory[trips] = min(0xFF, slave.memory[trips] + 1)
            code = AlCode.WATCHDOG
        elif 0 < slave.sync_error_limit < slave.sync_errors:
            code = AlCode.SYNC_ERROR
        elif slave.needs_sync and not slave.clock.pulsing:
            code = AlCode.SYNC_STOPPED
    elif slave.wants_op:
        locked = not slave.never_syncs and slave.phased_cycles >= slave.sync_cycles_needed
        if slave.needs_sync and not slave.has_pulsed:
            code = AlCode.NO_SYNC
        elif not fed:
            code = AlCode.NO_VALID_OUTPUTS
        elif slave.needs_sync and not locked:
            code = AlCode.SYNC_ERROR
        else:
            enter(slave, AlState.OP.value, code)
        if slave.clock.now_ns < slave.op_deadline_ns:
            return
    if code != AlCode.NONE:
        enter(slave, AlState.SAFEOP.value, code)


@compiled
def _is_fed(slave: Slave) -> bool:
    if slave.output_bytes == 0:
        return True
    tick_ns = (read(slave.memory, registers.WATCHDOG_DIVIDER, 2) + 2) * _WATCHDOG_TICK_NS
    limit_ns = read(slave.memory, registers.WATCHDOG_TIME, 2) * tick_ns
    watched = limit_ns != 0 and has(slave, slave.output_sync, Sync.CONTROL, SyncBit.WATCHDOG)
    return slave.has_outputs and not (watched and slave.clock.now_ns - slave.outputs_ns > limit_ns)


@compiled
def _objection(slave: Slave, wanted: int) -> int:
    state, refusal = slave.state, slave.refusal
    if wanted == AL_BOOT:
        if state == AlState.INIT:
            return AlCode.NO_BOOTSTRAP
        return AlCode.INVALID_STATE_CHANGE
    if wanted == 0 or wanted & wanted - 1:  # Each state is one bit, and twice the one below.
        return AlCode.UNKNOWN_STATE
    if wanted <= state:
        return AlCode.NONE
    if wanted != 2 * state:
        return AlCode.INVALID_STATE_CHANGE
    if wanted == refusal >> 16:
        return refusal & 0xFFFF
    if wanted == AlState.PREOP and not _mailbox_is_set_up(slave):
        return AlCode.INVALID_MAILBOX
    if wanted == AlState.SAFEOP:
        code = _process_data_objection(slave)
        return _sync_objection(slave) if code == AlCode.NONE else code
    return AlCode.NONE


@compiled
def _mailbox_is_set_up(slave: Slave) -> bool:
    written = SyncBit.MAILBOX + SyncBit.MASTER_WRITES
    return not slave.has_mailbox or (
        is_set_up(slave, REQUESTS, REQUEST_BUFFER, MAILBOX_BYTES, written)
        and is_set_up(slave, REPLIES, REPLY_BUFFER, MAILBOX_BYTES, SyncBit.MAILBOX.value)
    )


@compiled
def _process_data_objection(slave: Slave) -> int:
    if slave.kind == Kind.PASSIVE:
        return AlCode.NONE
    written = SyncBit.MASTER_WRITES.value
    if not is_set_up(slave, slave.output_sync, OUTPUT_BUFFER, slave.output_bytes, written):
        return AlCode.INVALID_OUTPUTS
    if not is_set_up(slave, slave.input_sync, INPUT_BUFFER, slave.input_bytes, 0):
        return AlCode.INVALID_INPUTS
    return AlCode.NONE


@compiled
def _sync_objection(slave: Slave) -> int:
    if slave.memory[registers.SYNC_ACTIVATION] & clock.SYNC0_ON != clock.SYNC0_ON:
        return AlCode.INVALID_SYNC_SETUP if slave.needs_sync else AlCode.NONE
    period_ns = clock.cycle_ns(slave)
    if period_ns == 0 or period_ns % slave.cycle_quantum_ns:
        return AlCode.INVALID_SYNC0_CYCLE
    return AlCode.NONE
