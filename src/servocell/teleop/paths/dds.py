"""A path over two Cyclone DDS topics. It needs the `dds` extra, and follows CYCLONEDDS_URI."""

import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass

from cyclonedds.core import (
    DDSException,
    GuardCondition,
    InstanceState,
    ReadCondition,
    SampleState,
    ViewState,
    WaitSet,
)
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import IdlStruct
from cyclonedds.idl.types import sequence, uint8
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from cyclonedds.util import duration

from servocell.teleop.paths import DDS_SCHEME, MAX_DATAGRAM_BYTES, Slot

_ADDRESS = re.compile(DDS_SCHEME + r"(?P<domain>\d{1,3})/(?P<topic>[A-Za-z_][\w/]{0,200})", re.A)
_MAX_DOMAIN = 232
_DEPTH = 64
_ANY = SampleState.Any | ViewState.Any | InstanceState.Any


@dataclass
class Sealed(IdlStruct, typename="servocell.Sealed"):
    datagram: sequence[uint8, MAX_DATAGRAM_BYTES]  # type: ignore[type-arg, valid-type]


class DdsPath:
    """Best effort, since a command that is sent again is only older.

    DDS has no descriptor to wait on, so a thread rings a bell. It takes no sample itself: however
    many arrive, they are decoded only in the worker's bounded turns.
    """

    hung_up = False

    def __init__(self, address: str, *, sender: bool) -> None:
        parts = _ADDRESS.fullmatch(address)
        if not parts or int(parts["domain"]) > _MAX_DOMAIN:
            raise ValueError(
                f"a DDS path is dds:DOMAIN/TOPIC with a domain to {_MAX_DOMAIN}, not {address!r}"
            )
        self.name = address
        self.peer = address if sender else None
        qos = Qos(Policy.Reliability.BestEffort, Policy.History.KeepLast(_DEPTH))
        try:
            participant = self._participant = DomainParticipant(int(parts["domain"]))
            commands, observations = (
                Topic(participant, f"{parts['topic']}/{name}", Sealed, qos)
                for name in ("commands", "observations")
            )
            self._writer = DataWriter(participant, commands if sender else observations, qos)
            self._reader = DataReader(participant, observations if sender else commands, qos)
        except DDSException as error:
            raise OSError(f"DDS cannot start; check CYCLONEDDS_URI ({error})") from None
        self._closing = GuardCondition(participant)
        self._bell, self._rope = socket.socketpair()
        self._bell.setblocking(False)
        self._drained = threading.Semaphore(0)
        self._watcher = threading.Thread(target=self._watch, name="servocell-dds", daemon=True)
        self._watcher.start()

    def fileno(self) -> int:
        return self._bell.fileno()

    def poll(self, slot: Slot) -> bool:
        for sample in self._reader.take(1):
            # A writer's departure comes as a sample with no data.
            datagram = bytes(getattr(sample, "datagram", b""))[:MAX_DATAGRAM_BYTES]
            slot.buffer[: len(datagram)] = datagram
            return slot.fill(len(datagram), self.name)
        with suppress(BlockingIOError):
            self._bell.recv(1)
            self._drained.release()
        return False

    def send(self, datagram: memoryview) -> None:
        with suppress(DDSException):
            self._writer.write(Sealed(bytes(datagram)))  # type: ignore[arg-type]

    def close(self) -> None:
        self._closing.set(True)
        self._drained.release()
        self._watcher.join()
        self._bell.close()
        self._rope.close()
        del self._writer, self._reader, self._closing, self._participant

    def _watch(self) -> None:
        waiting = WaitSet(self._participant)
        waiting.attach(ReadCondition(self._reader, _ANY))
        waiting.attach(self._closing)
        while not self._closing.read():
            waiting.wait(duration(infinite=True))
            self._rope.send(b"\0")
            self._drained.acquire()
