"""What the core needs of a bus beside the cycle, and the simulation's way of giving it."""

import asyncio
from typing import Protocol

from servocell.bus.ethercat.slave import AlStatus, Identity, Slave
from servocell.bus.ethercat.topology import Finding, declarations
from servocell.bus.ethercat.wire import Wire
from servocell.bus.mailbox import Mailbox
from servocell.bus.simulated import SimulatedBus
from servocell.bus.simulation import Simulation
from servocell.contract.injection import Injection
from servocell.core.engine import Engine
from servocell.ipc.inventory import Inventory, ListedSlave, SlaveIdentity

_PARTING_CYCLES = 10
_VERIFY_TIMEOUT_S = 2.0
_LISTING_INTERVAL_S = 1.0


class Fieldbus(Mailbox, Protocol):
    @property
    def bus(self) -> SimulatedBus | Wire:
        """What the cycle exchanges its image with."""

    async def start(self, engine: Engine) -> float:
        """Bring the slaves to OP, or raise OSError. Gives the seconds that verifying may take."""

    async def maintain(self, engine: Engine) -> None:
        """Keep them there, and keep the inventory current."""

    async def park(self, engine: Engine) -> None:
        """The cycle is sending disabled frames, and stops once this returns."""

    def inject(self, injection: Injection) -> None:
        """Raises NotImplementedError unless the slaves are simulated."""

    def close(self) -> None: ...


class SimulatedFieldbus(Simulation):
    async def start(self, engine: Engine) -> float:
        return _VERIFY_TIMEOUT_S if self.bus.connected else 0

    async def maintain(self, engine: Engine) -> None:
        """A simulated bus holds the drives, the terminal and nothing else."""
        while (io := engine.machine.io) and self.bus.connected:
            position = io.slave_position
            declared = declarations(engine.machine)[position]
            slave = Slave(position, declared.identity, AlStatus(self.bus.terminal.al_state))
            finding = Finding(position, declared, slave, slave.identity, "io_terminal", "none", "")
            engine.publish(Inventory(held_slaves=[listed(finding)]))
            await asyncio.sleep(_LISTING_INTERVAL_S)

    async def park(self, engine: Engine) -> None:
        last = engine.cell.cycle + _PARTING_CYCLES
        await engine.until(lambda: engine.cell.cycle > last or engine.pace.sleep_error)

    def inject(self, injection: Injection) -> None:
        if not self.bus.connected:
            raise NotImplementedError
        super().inject(injection)


def listed(finding: Finding) -> ListedSlave:
    slave = finding.slave
    status = slave.status if slave else AlStatus()
    return ListedSlave(
        slave_position=finding.position,
        disposition=finding.disposition,
        present=slave is not None,
        al_state=int(status.state),
        al_status_code=status.code,
        observed=_identity(slave.identity if slave else None),
        expected=_identity(finding.declared.identity),
        retained=_identity(finding.retained),
    )


def _identity(identity: Identity | None) -> SlaveIdentity:
    return SlaveIdentity(*identity or ())
