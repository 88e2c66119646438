"""The slaves on one interface: scanning them, and SDO transfers. Every call blocks."""

import ctypes
import logging
import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import pysoem

from servocell.bus.ethercat import interface
from servocell.bus.ethercat.datagram import ETHERNET_HEADER, FIRST_STATION, Register
from servocell.bus.ethercat.port import REPLY_TIMEOUT_MS, NoAnswer, Port
from servocell.bus.ethercat.sii import INPUTS, OUTPUTS, Eeprom, Sii
from servocell.bus.ethercat.slave import BusError, Identity, Slave
from servocell.bus.ethercat.topology import MAX_SLAVES
from servocell.bus.mailbox import SdoAbort
from servocell.contract.codes import AlState

log = logging.getLogger(__name__)

# Makers' ESI files ask for up to 5 s to reach INIT, and for 3 s or more to reach PREOP.
_INIT_TIMEOUT_US = 5_000_000
_PREOP_TIMEOUT_S, _PREOP_REFUSAL_S = 10.0, 1.0
_UPLOAD_TIMEOUT_US, _DOWNLOAD_TIMEOUT_US = 2_000_000, 5_000_000  # A write may wait for flash.
_SOEM_HEADER = b"\xff" * 6 + b"\x01" * 6 + ETHERNET_HEADER[-2:]
_SOEM_NO_NAME = "? M:"
_MAX_OBJECT_BYTES = 1 << 16
_HAS_DC = 0x04
_REPLY_STATUS, _MAILBOX_FULL = Register.SYNC_MANAGER + 8 + 5, 0x08


class Segment:
    """Entering it takes the interface and scans, which stops whatever the slaves were doing.

    It raises BusError, an OSError. An empty bus is no error. Use it from one thread at a time.
    """

    port: Port

    def __init__(self, interface: str) -> None:
        self.interface = interface
        self.slaves: list[Slave] = []
        self.sii: list[Sii] = []
        self._master = pysoem.Master()
        self._models: dict[Identity, Sii] = {}
        self._owing: set[int] = set()  # slaves whose last answer may still be on its way
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        interface.require_up(self.interface)
        with ExitStack() as undo:
            undo.enter_context(interface.claim(self.interface))
            raw = undo.enter_context(self._open())
            undo.callback(self._master.close)
            interface.filter_frames(raw, cyclic=False)
            self.port = Port(raw)
            self.scan()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def scan(self) -> list[Slave]:
        """Reset every slave and ask it for PREOP. One that refuses is listed as it is."""
        self.slaves, self.sii, self._owing = [], [], set()
        count = self.port.count_slaves()
        if count > MAX_SLAVES:
            self.slaves = self.survey()
        elif count:
            if self._master.config_init(release_gil=True) != count:
                raise BusError(f"the slaves on {self.interface} come and go; check the cables")
            self.slaves = [self._meet(*each) for each in enumerate(self._master.slaves)]
            self._reach_preop()
        return self.slaves

    def survey(self) -> list[Slave]:
        """What is on the bus now, found without disturbing it."""
        scanned = {FIRST_STATION + slave.position: slave for slave in self.slaves}
        found = []
        with suppress(NoAnswer):
            for position in range(self.port.count_slaves()):
                status = self.port.status(position)
                if known := scanned.get(self.port.read_number(position, Register.STATION, 2)):
                    found.append(known._replace(position=position, status=status))
                else:
                    found.append(Slave(position, Eeprom(self.port, position).identity(), status))
        return found

    def has_restarted(self, position: int) -> bool:
        """Since the last scan. A slave forgets its address with its power."""
        return self.port.read_number(position, Register.STATION, 2) == 0

    def measure_delays(self) -> None:
        """Give every distributed clock its offset and its delay from the first."""
        self._master.config_dc()

    def upload(self, position: int, index: int, subindex: int) -> bytes:
        # An emergency message or a late reply can take the place of the answer.
        try:
            return self._upload(position, index, subindex)
        except SdoAbort as abort:
            if abort.code != SdoAbort.GENERAL:
                raise
        return self._upload(position, index, subindex)

    def download(
        self, position: int, index: int, subindex: int, data: bytes, complete: bool = False
    ) -> None:
        """With `complete`, the data is the whole object from that subindex on."""
        with self._transfer(position, index, subindex) as slave:
            slave.sdo_write(index, subindex, data, complete, release_gil=True)

    def _upload(self, position: int, index: int, subindex: int) -> bytes:
        with self._transfer(position, index, subindex) as slave:
            return bytes(slave.sdo_read(index, subindex, _MAX_OBJECT_BYTES, release_gil=True))

    def _outwait_late_reply(self, position: int) -> None:
        """SOEM throws away a reply that is already there. A later one it would take for the
        answer to the next request, as it does not compare subindices.
        """
        deadline = time.monotonic() + _UPLOAD_TIMEOUT_US / 1e6
        with suppress(NoAnswer):
            while not self.port.read_number(position, _REPLY_STATUS, 1) & _MAILBOX_FULL:
                if time.monotonic() > deadline:
                    break
                time.sleep(0.002)
        self._owing.discard(position)

    @contextmanager
    def _transfer(self, position: int, index: int, subindex: int) -> Iterator[Any]:
        if not 0 <= position < len(self.sii):
            raise SdoAbort(SdoAbort.TIMED_OUT, index, subindex, position)
        if not self.sii[position].has_coe:
            raise SdoAbort(SdoAbort.UNKNOWN_COMMAND, index, subindex, position)
        if position in self._owing:
            self._outwait_late_reply(position)
        try:
            yield self._master.slaves[position]
        except pysoem.SdoError as error:
            raise SdoAbort(error.abort_code & 0xFFFFFFFF, index, subindex, position) from None
        except pysoem.WkcError:
            self._owing.add(position)
            raise SdoAbort(SdoAbort.TIMED_OUT, index, subindex, position) from None
        except (pysoem.MailboxError, pysoem.PacketError):
            self._owing.add(position)
            raise SdoAbort(SdoAbort.GENERAL, index, subindex, position) from None
        finally:
            self._master._collect_mailbox_errors()  # or the next transfer is blamed for them

    def _open(self) -> socket.socket:
        """A second handle on SOEM's socket, which pysoem does not give out."""
        timeouts = pysoem.settings.timeouts
        timeouts.ret = REPLY_TIMEOUT_MS * 1000
        timeouts.safe = timeouts.eeprom = timeouts.tx_mailbox = 4 * timeouts.ret
        timeouts.state = _INIT_TIMEOUT_US
        self._master.sdo_read_timeout = _UPLOAD_TIMEOUT_US
        self._master.sdo_write_timeout = _DOWNLOAD_TIMEOUT_US
        self._master.manual_state_change = True
        before = _packet_sockets()
        try:
            self._master.open(self.interface)
        except ConnectionError:
            raise BusError(
                f"no right to send raw frames on {self.interface}; "
                "run as root, or with CAP_NET_RAW and CAP_NET_ADMIN"
            ) from None
        _replace_headers(self._master)
        [fd] = _packet_sockets() - before
        os.set_inheritable(fd, False)
        return socket.socket(fileno=os.dup(fd))

    def _meet(self, position: int, found: Any) -> Slave:
        found.add_emergency_callback(
            lambda news: log.info("slave %d sent emergency 0x%04X", position, news.error_code)
        )
        eeprom = Eeprom(self.port, position)
        identity = eeprom.identity()
        if identity and identity not in self._models:  # An EEPROM is slow to read.
            self._models[identity] = eeprom.sii()
        sii = self._models[identity] if identity else Sii()
        self.sii.append(sii)
        try:
            name = found.name
        except UnicodeDecodeError as error:  # The standard's character set is Latin-1.
            name = error.object.decode("latin-1")
        return Slave(
            position,
            identity,
            self.port.status(position),
            "" if name.startswith(_SOEM_NO_NAME) else "".join(filter(str.isprintable, name)),
            sii.has_coe,
            self._has_clock(position),
            sii.default_bytes(OUTPUTS),
            sii.default_bytes(INPUTS),
        )

    def _has_clock(self, position: int) -> bool:
        """Many terminals claim one, but only measure delays, and have no system time."""
        with suppress(NoAnswer):
            self.port.read(position, Register.SYSTEM_TIME, 4)
            return bool(self.port.read_number(position, Register.FEATURES, 2) & _HAS_DC)
        return False

    def _reach_preop(self) -> None:
        for slave in self.slaves:
            self.port.request(slave.position, AlState.PREOP, acknowledge=True)
        started = time.monotonic()
        for position, slave in enumerate(self.slaves):
            while (status := self.port.status(position)).state != AlState.PREOP:
                patience_s = _PREOP_REFUSAL_S if status.error else _PREOP_TIMEOUT_S
                if time.monotonic() - started > patience_s:
                    break
                time.sleep(0.002)
            if status.error and not status.code:
                # A slave without a processor copies the request, acknowledgement and all.
                self.port.request(position, AlState.PREOP)
                status = self.port.status(position)
            self.slaves[position] = slave._replace(status=status)


def _replace_headers(master: object) -> None:
    """SOEM sends from a group address, which Ethernet forbids, and has no setting for it.

    It fills in its frames' headers once, on opening. They lie inside pysoem's object.
    """
    memory = ctypes.string_at(id(master), master.__sizeof__())
    for found in re.finditer(re.escape(_SOEM_HEADER), memory):
        ctypes.memmove(id(master) + found.start(), ETHERNET_HEADER, len(ETHERNET_HEADER))


def _packet_sockets() -> set[int]:
    found = set()
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            probe = socket.socket(fileno=int(entry.name))
            if probe.family == socket.AF_PACKET:
                found.add(probe.fileno())
            probe.detach()
    return found
