"""What does not change while a cell runs."""

from typing import NamedTuple

import msgspec

from servocell.client.api import SIMULATION
from servocell.client.cartesian.kinematics import Kinematics
from servocell.client.cell import Cell
from servocell.client.errors import Refused
from servocell.contract.wire import Description, ExtDescription


class AxisCard(msgspec.Struct):
    name: str
    unit: str
    min: float
    max: float
    home_position: float
    commissioning_velocity: float
    commissioning_distance: float


class ToolCard(msgspec.Struct):
    link: str
    turns: bool  # With fewer than six axes, only its position is jogged.


class CellCard(msgspec.Struct):
    name: str
    address: str
    backend: str
    simulated: bool
    remote: bool
    configuration: str
    cycle_ns: int
    has_model: bool
    tool: ToolCard | str  # or why there is none
    axes: list[AxisCard]


class Identity(NamedTuple):
    described: Description
    more: ExtDescription
    kinematics: Kinematics | None
    card: CellCard

    @classmethod
    def of(cls, cell: Cell) -> "Identity":
        described, more = cell.describe(), cell.api.describe_ext()
        axes = [
            AxisCard(
                axis.id,
                axis.position_unit,
                axis.min_position,
                axis.max_position,
                extra.home_position,
                extra.commissioning_velocity,
                extra.commissioning_distance,
            )
            for axis, extra in zip(described.axes, more.axes, strict=True)
        ]
        tool: ToolCard | str
        try:
            kinematics = cell.kinematics()
            tool = ToolCard(kinematics.tool, kinematics.mask.bit_count() >= 6)
        except (Refused, ValueError) as error:
            kinematics, tool = None, error.explanation if isinstance(error, Refused) else str(error)
        card = CellCard(
            name=described.robot.model_id if described.robot else more.pair_id,
            address=str(cell.api.endpoint),
            backend=described.backend,
            simulated=described.backend == SIMULATION,
            remote=not cell.api.endpoint.local,
            configuration=described.configuration_sha256,
            cycle_ns=described.cycle_ns,
            has_model=any(axis.urdf_joint for axis in more.axes),
            tool=tool,
            axes=axes,
        )
        return cls(described, more, kinematics, card)
