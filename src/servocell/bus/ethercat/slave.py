"""A slave as found on the bus, and what its AL status code means."""

from typing import NamedTuple

from servocell.contract.codes import AlState

_MAPPING = "compare the profile's PDOs with 'rtctl inventory'"
_SYNC = "run 'rtctl hostcheck', and check the cycle time and SYNC0 settings against its manual"
_LINK = "check its cable, and run 'rtctl hostcheck' to look for stalls of the host"
_RESTART = "switch it off and on, and look at its display"
_EEPROM = "have the maker's tool rewrite its EEPROM"
_SUPPLY = "check its power supply and cooling"
# ETG.1000.6 and ETG.1020: what each code means, and what to try.
_AL_CODES = {
    0x0000: ("no error given", _RESTART),
    0x0001: ("unspecified error", _RESTART),
    0x0002: ("no memory", _RESTART),
    0x0003: ("invalid device set-up", _RESTART),
    0x0004: ("invalid revision", _EEPROM),
    0x0006: ("EEPROM does not match the firmware", _EEPROM),
    0x0007: ("firmware update failed", _RESTART),
    0x000E: ("licence error", _RESTART),
    0x0011: ("invalid state change", _RESTART),
    0x0012: ("unknown state", _RESTART),
    0x0013: ("bootstrap not supported", _RESTART),
    0x0014: ("no valid firmware", _RESTART),
    0x0015: ("invalid bootstrap mailbox configuration", _EEPROM),
    0x0016: ("invalid mailbox configuration", _EEPROM),
    0x0017: ("invalid sync manager configuration", _MAPPING),
    0x0018: ("no valid inputs", _RESTART),
    0x0019: ("no valid outputs", _LINK),
    0x001A: ("synchronisation error", _SYNC),
    0x001B: ("sync manager watchdog", _LINK),
    0x001C: ("invalid sync manager types", _MAPPING),
    0x001D: ("invalid output configuration", _MAPPING),
    0x001E: ("invalid input configuration", _MAPPING),
    0x001F: ("invalid watchdog configuration", "check bus_bringup.disable_output_watchdog"),
    0x0020: ("needs a cold start", _RESTART),
    0x0021: ("needs INIT", _RESTART),
    0x0022: ("needs PREOP", _RESTART),
    0x0023: ("needs SAFEOP", _RESTART),
    0x0024: ("invalid input mapping", _MAPPING),
    0x0025: ("invalid output mapping", _MAPPING),
    0x0026: ("inconsistent settings", _MAPPING),
    0x0027: ("free run not supported", "set dc_assign_activate in its profile, and drop no_dc"),
    0x0028: ("synchronisation not supported", "set dc_assign_activate = 0 in its profile"),
    0x0029: ("free run needs three buffers", _EEPROM),
    0x002A: ("background watchdog", _RESTART),
    0x002B: ("no valid inputs and outputs", _LINK),
    0x002C: ("fatal sync error", _SYNC),
    0x002D: ("no sync signal", _SYNC),
    0x002E: ("cycle time too short", "raise cycle_ns"),
    0x0030: ("invalid DC sync configuration", "check dc_assign_activate, no_dc and cycle_ns"),
    0x0031: ("invalid DC latch configuration", _SYNC),
    0x0032: ("PLL error", _SYNC),
    0x0033: ("DC sync I/O error", _SYNC),
    0x0034: ("DC sync timeout", _SYNC),
    0x0035: ("invalid DC sync cycle time", "choose a cycle_ns that its manual allows"),
    0x0036: ("invalid SYNC0 cycle time", "choose a cycle_ns that its manual allows"),
    0x0037: ("invalid SYNC1 cycle time", _SYNC),
    0x0050: ("no access to the EEPROM", _RESTART),
    0x0051: ("EEPROM error", _EEPROM),
    0x0052: ("external hardware not ready", _SUPPLY),
    0x0060: ("restarted by itself", _SUPPLY),
    0x0061: ("its identification value changed", _RESTART),
    0x0070: ("the configured modules are not those fitted", _MAPPING),
    0x0080: ("supply voltage too low", _SUPPLY),
    0x0081: ("supply voltage too high", _SUPPLY),
    0x0082: ("too cold", _SUPPLY),
    0x0083: ("too hot", _SUPPLY),
}


class BusError(OSError):
    """Its text names the interface or the slave, and says what to try."""


class Identity(NamedTuple):
    """From the slave's EEPROM (SII). The revision in 0x1018:03 may be another."""

    vendor_id: int
    product_code: int
    revision: int | None

    def __str__(self) -> str:
        revision = "" if self.revision is None else f", revision 0x{self.revision:08X}"
        return f"vendor 0x{self.vendor_id:08X}, product 0x{self.product_code:08X}{revision}"


class AlStatus(NamedTuple):
    state: int = AlState.OFFLINE  # an AlState, or 3 for a slave in its bootloader
    error: bool = False
    code: int = 0

    @property
    def al_state(self) -> AlState:
        return {state.value: state for state in AlState}.get(self.state, AlState.OFFLINE)

    @property
    def state_name(self) -> str:
        return self.al_state.name if self.al_state == self.state else "BOOT"

    @property
    def fall(self) -> str:
        """Of a slave that was in OP."""
        restarted = self.state == AlState.INIT and not self.code
        return f"fell to {self}; {'it may have lost its power' if restarted else self.advice}"

    @property
    def advice(self) -> str:
        return self._decoded()[1]

    def __str__(self) -> str:
        if not (self.error or self.code):
            return self.state_name
        return f"{self.state_name} with AL status code 0x{self.code:04X} ({self._decoded()[0]})"

    def _decoded(self) -> tuple[str, str]:
        return _AL_CODES.get(self.code, ("the maker's own code", "look the code up in its manual"))


class Slave(NamedTuple):
    position: int  # 0 is nearest to the host
    identity: Identity | None  # None where the EEPROM cannot be read
    status: AlStatus
    name: str = ""
    has_coe: bool = False
    has_dc: bool = False
    output_bytes: int | None = None  # the EEPROM's defaults, where it gives any
    input_bytes: int | None = None
