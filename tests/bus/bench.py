"""A bare master for the simulated bus, which knows nothing of the cycle, and machines for it."""

import struct

from msgspec.structs import replace

from servocell.bus.simulated import exchange
from servocell.bus.simulation import Simulation
from servocell.config import compiled as config
from servocell.config.compiler import compile_document
from servocell.cycle.image import Image
from servocell.cycle.jit import entry
from servocell.cycle.placement import place

MS = 1_000_000
COUNTS_PER_RAD = 2_000_000

# By semantic: the object and its struct format.
OUTPUTS = {
    "cw": (0x6040, "H"),
    "target_pos": (0x607A, "i"),
    "mode": (0x6060, "b"),
    "target_vel": (0x60FF, "i"),
    "max_profile_vel": (0x607F, "I"),
}
INPUTS = {
    "err": (0x603F, "H"),
    "sw": (0x6041, "H"),
    "pos": (0x6064, "i"),
    "torque": (0x6077, "h"),
    "mode_disp": (0x6061, "b"),
    "following_error": (0x60F4, "i"),
    "tp_status": (0x60B9, "H"),
    "velocity_actual": (0x606C, "i"),
    "di": (0x60FD, "I"),
    "manufacturer_err": (0x213F, "I"),
    "continuous_pos": (0x2100, "I"),
    "continuous_valid": (0x2101, "H"),
}


def entries(signals, only=None):
    return tuple(
        config.PdoEntry(name, index, 0, 8 * struct.calcsize(code))
        for name, (index, code) in signals.items()
        if only is None or name in only
    )


LIMITS = {"min": -3, "max": 3, "max_velocity": 2, "jog_acceleration": 5}
CELL = compile_document({"backend": "simulation", "axes": [{"limits": LIMITS}]}).machine
ETHERCAT = config.EtherCat(
    vendor_id=0xABCD,
    product_code=0x715,
    revision_no=0x2EF8,
    rx_pdo=0x1702,
    tx_pdo=0x1B04,
    rx_layout=entries(OUTPUTS),
    tx_layout=entries(INPUTS),
)
PROFILE = replace(CELL.axes[0].profile, ethercat=ETHERCAT)
ENCODER = replace(
    CELL.axes[0].encoder, validity_mask=3, maximum_physical_speed_counts_per_second=1_000_000
)
AXIS = replace(
    CELL.axes[0],
    counts_per_unit=COUNTS_PER_RAD,
    max_velocity=2,
    max_acceleration=5,
    profile=PROFILE,
    encoder=ENCODER,
)
BRAKE = config.Brake(
    gravity_axis=True,
    release_delay_ms=100,
    hold_delay_ms=100,
    hold_tolerance_counts=16,
    settling_tolerance_counts=64,
    released_signal=config.Signal("di", 17),
)


def machine(count=1, io=None, **axis_fields):
    axes = tuple(
        replace(AXIS, name=f"J{index + 1}", slave_position=index, **axis_fields)
        for index in range(count)
    )
    return replace(CELL, axes=axes, io=io)


@entry
def exchange_once(bus, image, now_ns):
    exchange(bus, image, now_ns)


class Bench:
    """Inputs are read by name: `bench["pos"]` for the first axis, or `bench["pos", axis]`."""

    def __init__(self, cell=None, cycle_ns=MS, now_ns=MS, noise=False, **options):
        cell = cell or machine()
        self.simulation = Simulation(cell, **options)
        self.bus = self.simulation.bus
        self.drive = self.bus.drives[0]
        self.drive.noiseless = not noise
        self.inject = self.simulation.inject
        self.image = Image()
        self.placement = place(cell)
        self.cycle_ns, self.now_ns = cycle_ns, now_ns
        self.run()
        self.image.outputs_valid = True
        for axis, offsets in enumerate(self.placement.drives):
            self.set(axis, mode=8, target_pos=self["pos", axis])
            if "max_profile_vel" in offsets:
                self.set(axis, max_profile_vel=6_000_000)

    def __getitem__(self, key):
        name, axis = (key, 0) if isinstance(key, str) else key
        offset = self.placement.drives[axis][name]
        return struct.unpack_from("<" + INPUTS[name][1], self.image.inputs, offset)[0]

    def set(self, axis=0, **outputs):
        for name, value in outputs.items():
            offset = self.placement.drives[axis][name]
            struct.pack_into("<" + OUTPUTS[name][1], self.image.outputs, offset, value)

    def run(self, cycles=1, **outputs):
        self.set(**outputs)
        for _ in range(cycles):
            self.now_ns += self.cycle_ns
            exchange_once(self.bus, self.image, self.now_ns)
        return self

    def trace(self, name, cycles, **outputs):
        return [self.run(**outputs)[name] for _ in range(cycles)]

    def enable(self):
        for controlword in 0x06, 0x07, 0x0F:
            self.run(cw=controlword)
        return self

    def cruise(self, speed, cycles):
        """Send targets at a steady speed in counts/s from where the axis is. Gives the last."""
        start = self["pos"]
        for cycle in range(1, cycles + 1):
            target = start + round(speed * cycle * self.cycle_ns / 1e9)
            self.run(target_pos=target)
        return target

    @property
    def state(self):
        word = self["sw"]
        unmasked = {0x00: "not ready", 0x40: "disabled", 0x0F: "fault reaction", 0x08: "fault"}
        masked = {0x21: "ready", 0x23: "switched on", 0x27: "enabled", 0x07: "quick stop"}
        return unmasked.get(word & 0x4F) or masked[word & 0x6F]
