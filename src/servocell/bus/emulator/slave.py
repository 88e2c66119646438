"""Everything that an emulated slave knows, and the chain of them, as records.

One thread handles frames. Another serves the mailboxes and sets quirks, and speaks to the first
through tickets: single words that only one of the two writes.
"""

from enum import IntEnum
from typing import Annotated

from servocell.bus.emulator.registers import (
    EEPROM_BYTES,
    MAILBOX_BYTES,
    MEMORY_BYTES,
    PROCESS_BYTES,
)
from servocell.contract.codes import AlState
from servocell.contract.layout import U8, Array, Record, layout

MAX_SLAVES = 200
FRAME_BYTES = 1514
HOP_NS = 600  # from one slave to the next, either way


class Kind(IntEnum):
    PASSIVE = 0  # like a coupler: no mailbox and no process data
    DRIVE = 1
    TERMINAL = 2


@layout
class Clock(Record):
    now_ns: int  # the host's time, which the rest is relative to
    origin_ns: int
    gained_ns: float
    trim: float  # the control loop's correction of the rate
    steered_ns: int
    pulsing: bool
    next_pulse_ns: int  # in system time


@layout
class Mailbox(Record):
    """`asked`, `answered` and `delivered` follow each other up, one request at a time."""

    asked: int
    answered: int
    delivered: int
    abandoned: int  # the last request from before the slave was in INIT
    sessions: int  # how often it has been in INIT
    due_ns: int
    counter: int  # of the last message sent, 1 to 7
    alarm_ticket_told: int
    has_reply: bool
    request: Annotated[Array[U8], MAILBOX_BYTES]
    reply: Annotated[Array[U8], MAILBOX_BYTES]


@layout
class Slave(Record):
    __slots__ = ()

    # Quirks, which may be set at any time.
    sdo_delay_ns: int
    clock_error_ppm: float
    needs_sync: bool  # it refuses SAFEOP without SYNC0, and the next two count
    sync_cycles_needed: int  # well-phased ones, before it grants OP
    never_syncs: bool
    sync_error_limit: int  # unless 0: it leaves OP past this; a miss adds 3 and a hit takes 1 off
    op_timeout_ns: int  # how long it waits to be ready for OP
    counts_outside_op: bool  # it gives its full working counter whatever its state
    no_lrw: bool
    needs_overlap: bool  # LRW reads its inputs only from where it writes its outputs
    sends_emergencies: bool

    # Tickets from the other thread.
    power_cycles: int
    alarm_clears: int
    refusal: int  # a state << 16 | the AL code with which it is refused
    drop_ticket: int  # a serial number << 32 | a state << 16 | an AL code

    # What it is built of.
    kind: Kind
    axis: int
    has_mailbox: bool
    has_clock: bool
    cycle_quantum_ns: int
    output_sync: int
    input_sync: int
    output_bytes: int  # these two follow the mapping
    input_bytes: int

    # For each SYNC0 in OP, how many new targets had come.
    syncs_without_target: int
    syncs_with_one_target: int
    syncs_with_several_targets: int

    state: AlState
    failed: bool  # an error that the master has not acknowledged
    wants_op: bool
    op_deadline_ns: int
    power_cycles_seen: int
    alarm_clears_seen: int
    drop_ticket_seen: int
    cut_off: bool
    has_next: bool
    return_ns: int  # until a frame is back from the slaves behind
    ran_ns: int
    has_outputs: bool  # since it reached SAFEOP
    outputs_ns: int
    new_outputs: int
    has_pulsed: bool
    phased_cycles: int
    sync_errors: int

    clock: Clock
    mailbox: Mailbox
    outputs: Annotated[Array[U8], PROCESS_BYTES]  # the last complete buffer
    inputs: Annotated[Array[U8], PROCESS_BYTES]
    memory: Annotated[Array[U8], MEMORY_BYTES]
    eeprom: Annotated[Array[U8], EEPROM_BYTES]


@layout
class Chain(Record):
    count: int
    connected: int  # the cable is out before the slave at this position
    frozen: bool  # the slaves beyond still leave their last inputs in a frame
    now_ns: int
    frames: int
    malformed_frames: int
    has_mail: bool
    frame: Annotated[Array[U8], FRAME_BYTES]
    incoming: Annotated[Array[U8], FRAME_BYTES]  # a datagram's data, before a read replaces it
    slaves: Annotated[Array[Slave], MAX_SLAVES]
