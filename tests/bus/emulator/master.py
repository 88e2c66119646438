"""A bare master in virtual time, written from the standard's numbers and sharing none of ours."""

import struct

from msgspec.structs import replace

from servocell.bus.emulator import orders
from servocell.bus.emulator.emulator import Emulator
from servocell.config.compiler import compile_document
from tests.bus.bench import ETHERCAT, INPUTS, LIMITS, MS, OUTPUTS, PROFILE, machine

APRD, APWR, APRW, FPRD, FPWR, FPRW, BRD, BWR, BRW, LRD, LWR, LRW, ARMW, FRMW = range(1, 15)
INIT, PREOP, BOOT, SAFEOP, OP, ERROR = 1, 2, 3, 4, 8, 0x10
ETHERNET = b"\xff" * 6 + b"\x01" * 6 + b"\x88\xa4"
SLOT = 128  # of logical addresses for each slave: outputs, then inputs from halfway


class Aborted(Exception):
    def __init__(self, code):
        super().__init__(f"0x{code:08X}")


def drives(count=1, **ethercat):
    return machine(count, profile=replace(PROFILE, ethercat=replace(ETHERCAT, **ethercat)))


def a6ec():
    axis = {"profile": "a6ec", "limits": LIMITS, "gear_ratio": {"numerator": 1, "denominator": 1}}
    return compile_document({"backend": "simulation", "axes": [axis]}).machine


def frame(*datagrams):
    """Each is a command, a 32-bit address and data."""
    body = b""
    for place, (command, address, data) in enumerate(datagrams, 1):
        length = len(data) | (place < len(datagrams)) << 15
        body += struct.pack("<BBIHH", command, place, address, length, 0) + data + b"\0\0"
    return (ETHERNET + struct.pack("<H", 0x1000 | len(body)) + body).ljust(60, b"\0")


def station(position):
    return 0x1001 + position


class Master:
    def __init__(self, cell=None, extra=(), **quirks):
        self.machine = cell or drives()
        self.emulator = Emulator(self.machine, extra)
        self.positions = range(len(self.emulator.devices))
        self.now_ns = 1_000 * MS
        self.cycle_ns = MS
        self.outputs = bytearray(SLOT * len(self.positions))
        self.set(noiseless=True, **quirks)
        self.address()

    def order(self, order):
        reply = self.emulator.obey(order)
        if isinstance(reply, orders.Refused):
            raise ValueError(reply.explanation)
        return reply

    def set(self, position=None, **quirks):
        self.order(orders.Set(position, quirks))

    def inject(self, injection):
        self.order(orders.Inject(injection))

    def report(self, position=0):
        return self.order(orders.Look()).slaves[position]

    def wait(self, duration_ns):
        self.now_ns += duration_ns
        self.emulator.answer(b"", self.now_ns)

    def send(self, command, address, data):
        """The data and working counter that come back, or None."""
        reply = self.emulator.answer(frame((command, address, bytes(data))), self.now_ns)
        return reply and (reply[26:][: len(data)], *struct.unpack_from("<H", reply, 26 + len(data)))

    def read(self, position, register, code):
        data, counter = self.send(FPRD, register << 16 | station(position), bytes(_size(code)))
        assert counter == 1
        values = struct.unpack("<" + code, data)
        return values if len(values) > 1 else values[0]

    def write(self, position, register, code, *values):
        data = struct.pack("<" + code, *values)
        return self.send(FPWR, register << 16 | station(position), data)[1]

    def address(self):
        for position in self.positions:
            self.send(APWR, 0x10 << 16 | -position & 0xFFFF, struct.pack("<H", station(position)))

    def eeprom(self, position, word, size):
        data = b""
        while len(data) < size:
            self.write(position, 0x502, "HI", 0x0100, word + len(data) // 2)
            data += self.read(position, 0x508, "8s")
        return data[:size]

    def status(self, position=0):
        return self.read(position, 0x130, "HxxH")

    def request(self, state, position=0):
        self.write(position, 0x120, "H", state)
        return self.status(position)

    def sync_manager(self, position, number, start, size, control):
        self.write(position, 0x806 + 8 * number, "B", 0)
        self.write(position, 0x800 + 8 * number, "HHBxBx", start, size, control, 1)

    def preop(self):
        for position in self.positions:
            self.sync_manager(position, 0, 0x1000, 128, 0x26)
            self.sync_manager(position, 1, 0x1080, 128, 0x22)
            assert self.request(PREOP | ERROR, position) == (PREOP, 0)
        return self

    def post(self, body, position=0, kind=3, length=None):
        header = struct.pack("<HHBB", len(body) if length is None else length, 0, 0, kind)
        return self.write(position, 0x1000, "128s", header + body)

    def has_mail(self, position=0):
        return bool(self.read(position, 0x80D, "B") & 8)

    def collect(self, position=0):
        """The type and body of the waiting message."""
        length, kind, body = self.read(position, 0x1080, "H3xB122s")
        return kind & 15, body[:length]

    def sdo(self, request, position=0):
        assert self.post(b"\x00\x20" + request.ljust(8, b"\0"), position) == 1
        reply = self.collect(position)[1][2:]
        if reply[0] == 0x80:
            raise Aborted(int.from_bytes(reply[4:8], "little"))
        return reply

    def upload(self, index, subindex=0, position=0, complete=False):
        reply = self.sdo(struct.pack("<BHB", 0x40 | complete << 4, index, subindex), position)
        return reply[4 : 8 - (reply[0] >> 2 & 3)] if reply[0] & 2 else reply[8:]

    def value(self, index, subindex=0, position=0):
        return int.from_bytes(self.upload(index, subindex, position), "little")

    def download(self, index, subindex, code, *values, position=0, complete=False):
        data = struct.pack("<" + code, *values)
        if len(data) <= 4:
            head = struct.pack("<BHB", 0x23 | 4 - len(data) << 2 | complete << 4, index, subindex)
        else:
            head = struct.pack("<BHBI", 0x21 | complete << 4, index, subindex, len(data))
        self.sdo(head + data, position)

    def fill(self, index, code, words, position=0):
        self.download(index, 0, "B", 0, position=position)
        for subindex, word in enumerate(words, 1):
            self.download(index, subindex, code, word, position=position)
        self.download(index, 0, "B", len(words), position=position)

    def listed(self, index, position=0):
        places = range(1, self.value(index, 0, position) + 1)
        return [self.value(index, place, position) for place in places]

    def mapped(self, assignment, position=0):
        pdos = self.listed(assignment, position)
        return [word for pdo in pdos for word in self.listed(pdo, position)]

    def map(self, overlapping=False):
        """Set up the process data of every slave, as its objects describe them now."""
        self.words = {}
        for position in self.positions:
            for number, start, control, kind in (2, 0x1100, 0x64, 2), (3, 0x1800, 0x20, 1):
                words = self.words[position, number] = self.mapped(0x1C10 + number, position)
                size = (sum(word & 0xFF for word in words) + 7) // 8
                logical = SLOT * position + (number == 3 and not overlapping) * SLOT // 2
                self.sync_manager(position, number, start, size, control)
                fmmu = logical, size, 0, 7, start, 0, kind, 1
                self.write(position, 0x600 + 16 * (number - 2), "IHBBHBBB", *fmmu)
        return self

    def start_sync(self, lead_ns=MS // 2):
        """SYNC0 comes `lead_ns` after each of this master's frames."""
        for position in self.positions:
            if self.read(position, 0x008, "H") & 4:
                start_ns = self.read(position, 0x910, "q") + lead_ns
                self.write(position, 0x981, "B", 0)
                self.write(position, 0x990, "q", start_ns)
                self.write(position, 0x9A0, "I", self.cycle_ns)
                self.write(position, 0x981, "B", 3)
        return self

    def request_all(self, state):
        self.send(BWR, 0x120 << 16, struct.pack("<H", state))
        return self

    def safeop(self):
        self.set(boots_mapped=True)
        return self.preop().map().start_sync().request_all(SAFEOP)

    def op(self):
        self.safeop().request_all(OP).run(3, mode=8, max_profile_vel=6_000_000)
        assert {self.status(position) for position in self.positions} == {(OP, 0)}
        return self

    def run(self, cycles=1, **outputs):
        """Outputs go to the first slave."""
        for name, value in outputs.items():
            index, code = OUTPUTS[name]
            if (offset := self._offset(0, 2, index)) is not None:
                struct.pack_into("<" + code, self.outputs, offset, value)
        for _ in range(cycles):
            self.now_ns += self.cycle_ns
            self.inputs, self.counter = self.send(LRW, 0, self.outputs) or (None, None)
        return self

    def enable(self):
        for controlword in 0x06, 0x07, 0x0F:
            self.run(2, cw=controlword)
        return self

    def __getitem__(self, key):
        name, position = (key, 0) if isinstance(key, str) else key
        index, code = INPUTS[name]
        offset = SLOT * position + SLOT // 2 + self._offset(position, 3, index)
        return struct.unpack_from("<" + code, self.inputs, offset)[0]

    def _offset(self, position, number, index):
        bits = 0
        for word in self.words[position, number]:
            if word >> 16 == index:
                return bits // 8
            bits += word & 0xFF
        return None


def _size(code):
    return struct.calcsize("<" + code)
