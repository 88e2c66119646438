"""What runs behind a slave controller: the drive or terminal, and the hand-over of mail."""

from servocell.bus import firmware, terminal
from servocell.bus.drive import Drive, Homing, Mode, PowerState
from servocell.bus.emulator import clock, controller, registers, states, sync_managers
from servocell.bus.emulator.registers import Switch, Sync
from servocell.bus.emulator.slave import Kind, Slave
from servocell.bus.emulator.sync_managers import REPLIES, REQUESTS, has, is_full, move, set_full
from servocell.bus.firmware import Status
from servocell.bus.simulated import SimulatedBus
from servocell.contract.codes import AlState
from servocell.cycle.image import write
from servocell.cycle.intrinsics import fence
from servocell.cycle.jit import compiled

# With neither SYNC0 nor outputs to pace it, a slave runs this often.
_IDLE_NS = 1_000_000
_IDLE_IN_OP_NS = 15_000_000  # longer than any cycle

_PHASE_MARGIN = 10  # a well-phased target keeps a tenth of the cycle clear of either pulse
_MISS_WEIGHT = 3

_TYPE_AND_COUNTER = 5  # in the header of a mailbox message
_EMERGENCY_HEADER = 0x1000_03_00_0000_000A  # 10 bytes of CoE's emergency service
_GENERIC_ERROR = 0x01


@compiled
def pass_time(slave: Slave, bus: SimulatedBus, now_ns: int) -> bool:
    """Do all that is due by `now_ns`. True if the mailbox has a new request to be answered."""
    clock.advance(slave, now_ns)
    _take_tickets(slave, bus)
    pulses, first_ns = clock.take_pulses(slave)
    if pulses:
        _count_targets(slave, pulses, first_ns)
        _run(slave, bus, first_ns)
        if pulses > 1:
            _run(slave, bus, first_ns + (pulses - 1) * clock.cycle_ns(slave))
    elif slave.new_outputs and not slave.clock.pulsing:
        _run(slave, bus, slave.outputs_ns)
    elif not (slave.clock.pulsing and slave.has_pulsed):
        idle_ns = _IDLE_IN_OP_NS if slave.state == AlState.OP else _IDLE_NS
        if now_ns - slave.ran_ns >= idle_ns:
            _run(slave, bus, now_ns)
    states.supervise(slave)
    return slave.has_mailbox and slave.state != AlState.INIT and _move_mail(slave, bus)


@compiled
def _take_tickets(slave: Slave, bus: SimulatedBus) -> None:
    power_cycles, drop_ticket, clears = slave.power_cycles, slave.drop_ticket, slave.alarm_clears
    if power_cycles != slave.power_cycles_seen:
        slave.power_cycles_seen = power_cycles
        controller.power_on(slave)
        if slave.kind == Kind.DRIVE:
            _reboot(bus.drives[slave.axis])
    if drop_ticket != slave.drop_ticket_seen:
        slave.drop_ticket_seen = drop_ticket
        states.enter(slave, min(slave.state, drop_ticket >> 16 & 0xFFFF), drop_ticket & 0xFFFF)
    if clears != slave.alarm_clears_seen:
        slave.alarm_clears_seen = clears
        bus.drives[slave.axis].state = PowerState.SWITCH_ON_DISABLED


@compiled
def _reboot(drive: Drive) -> None:
    """The pose and the reference are kept. So is a fault whose cause remains."""
    if not (drive.alarm_active and drive.state & Status.FAULT):
        drive.state = PowerState.SWITCH_ON_DISABLED
    drive.controlword = drive.target_position = drive.target_velocity = 0
    drive.mode = drive.requested_mode = Mode.NONE
    drive.speed_limit = 0xFFFFFFFF
    drive.homing = Homing.IDLE


@compiled
def _count_targets(slave: Slave, pulses: int, first_ns: int) -> None:
    """Whatever came, came before the first pulse: each frame is preceded by `pass_time`."""
    targets, period_ns = slave.new_outputs, clock.cycle_ns(slave)
    margin_ns = period_ns // _PHASE_MARGIN
    phased = targets == 1 and margin_ns <= first_ns - slave.outputs_ns <= period_ns - margin_ns
    misses = pulses - phased
    slave.has_pulsed = True
    slave.phased_cycles = max(0, slave.phased_cycles + phased - _MISS_WEIGHT * misses)
    if slave.state == AlState.OP:
        empty = pulses - (targets > 0)
        slave.syncs_without_target += empty
        slave.syncs_with_one_target += targets == 1
        slave.syncs_with_several_targets += targets > 1
        slave.sync_errors = max(0, slave.sync_errors - (targets > 0)) + _MISS_WEIGHT * empty


@compiled
def _run(slave: Slave, bus: SimulatedBus, at_ns: int) -> None:
    """One cycle: act on the newest outputs, and sample the inputs for the next frame."""
    elapsed_ns = max(0, at_ns - slave.ran_ns)
    slave.ran_ns += elapsed_ns
    in_op = slave.state == AlState.OP
    fresh = in_op and slave.new_outputs > 0
    slave.new_outputs = 0
    # In OP the controller's watchdog stands in for the models' own.
    if slave.kind == Kind.DRIVE:
        drive = bus.drives[slave.axis]
        drive.silence_ns = -elapsed_ns if in_op else drive.watchdog_ns
        firmware.advance(drive, elapsed_ns)
        if fresh:
            firmware.receive(drive, slave.outputs)
        elif not in_op:
            drive.mode = drive.stuck_mode or drive.requested_mode
        firmware.transmit(drive, slave.inputs)
    elif slave.kind == Kind.TERMINAL:
        if fresh or not in_op:
            bus.terminal.outputs = slave.outputs[0] if fresh else 0
        slave.inputs[0] = terminal.sense(bus.terminal)
    if not slave.cut_off:
        move(slave.memory, registers.INPUT_BUFFER, slave.inputs, 0, slave.input_bytes)


@compiled
def _move_mail(slave: Slave, bus: SimulatedBus) -> bool:
    mailbox = slave.mailbox
    repeat = has(slave, REPLIES, Sync.ACTIVATE, Switch.REPEAT)
    if repeat != has(slave, REPLIES, Sync.PDI, Switch.REPEAT):  # The last reply was lost.
        sync_managers.mark(slave, REPLIES, Sync.PDI, Switch.REPEAT, repeat)
        set_full(slave, REPLIES, mailbox.counter != 0)

    if mailbox.delivered != mailbox.answered:
        fence()
        if mailbox.answered == mailbox.abandoned or not mailbox.has_reply:
            mailbox.delivered = mailbox.answered
        elif slave.clock.now_ns >= mailbox.due_ns and not is_full(slave, REPLIES):
            move(slave.memory, registers.REPLY_BUFFER, mailbox.reply, 0, registers.MAILBOX_BYTES)
            _post(slave)
            mailbox.delivered = mailbox.answered
    if mailbox.delivered != mailbox.asked:
        return False
    if not is_full(slave, REQUESTS):
        if slave.kind == Kind.DRIVE and not is_full(slave, REPLIES):
            _tell_of_alarm(slave, bus.drives[slave.axis])
        return False
    move(mailbox.request, 0, slave.memory, registers.REQUEST_BUFFER, registers.MAILBOX_BYTES)
    set_full(slave, REQUESTS, False)
    mailbox.due_ns = slave.clock.now_ns + slave.sdo_delay_ns
    fence()
    mailbox.asked += 1
    return True


@compiled
def _tell_of_alarm(slave: Slave, drive: Drive) -> None:
    if drive.alarm_ticket_seen != slave.mailbox.alarm_ticket_told:
        slave.mailbox.alarm_ticket_told = drive.alarm_ticket_seen
        if slave.sends_emergencies:
            write(slave.memory, registers.REPLY_BUFFER, 8, _EMERGENCY_HEADER)
            news = drive.alarm_ticket_seen & 0xFFFF | _GENERIC_ERROR << 16
            write(slave.memory, registers.REPLY_BUFFER + 8, 8, news)
            _post(slave)


@compiled
def _post(slave: Slave) -> None:
    slave.mailbox.counter = slave.mailbox.counter % 7 + 1
    at = registers.REPLY_BUFFER + _TYPE_AND_COUNTER
    slave.memory[at] = slave.memory[at] & 0x0F | slave.mailbox.counter << 4
    set_full(slave, REPLIES, True)
