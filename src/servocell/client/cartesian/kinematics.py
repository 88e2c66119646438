"""Between the axes and the tool."""

import threading
from typing import NamedTuple

import numpy as np

from servocell.client.api import Api
from servocell.client.axes import Axes, PerAxis, Vector
from servocell.client.cartesian.chain import Chain, read_chain
from servocell.client.cartesian.library import NO_KINEMATICS, pinocchio
from servocell.client.cartesian.pose import Pose
from servocell.client.errors import Refused

URDF = "robot.urdf"
# Leverage is the tool's speed over that of the joints, with lengths counted in the arm's reach.
# It is 0.2 to 1 in most poses, and 0 at a singularity.
MIN_LEVERAGE = 0.02
_LOST = 1e-3  # a direction with less leverage is one that the tool cannot move in
_SHORTFALL = 2e-3  # of a twist, that may go missing in such directions
_NOISE = 1e-12


class Rates(NamedTuple):
    """Axis velocities for a twist. They fall short of it if it is not `possible`."""

    velocity: Vector
    leverage: float
    possible: bool


class Kinematics:
    """One tool of a cell, in the frame of the URDF's root link. Any thread may use it.

    `base` and `tool` are the names of the links, and `mask` has the axes that move the tool.
    """

    def __init__(
        self, axes: Axes, chain: Chain, offset: Pose | None = None, position_only: bool = False
    ) -> None:
        if not isinstance(offset, Pose | None):
            raise ValueError(f"offset must be a servocell.Pose, not {offset!r}.")
        self.axes, self.base, self.tool = axes, chain.base, chain.tool
        self.mask = axes.mask(joint.axis for joint in chain.joints)
        self.position_only = position_only
        self._pin = pin = pinocchio()
        self._model = model = pin.Model()
        self._gains = np.zeros((len(chain.joints), len(axes)))
        self._offsets = np.array([joint.offset for joint in chain.joints])
        for parent, joint in enumerate(chain.joints):
            kind = (
                pin.JointModelPrismaticUnaligned
                if joint.slides
                else pin.JointModelRevoluteUnaligned
            )
            model.addJoint(
                parent, kind(*joint.direction), pin.SE3(joint.origin.matrix), f"{parent}"
            )
            self._gains[parent, joint.axis] = joint.gain
        end = chain.end @ (offset or Pose())
        frame = pin.Frame("tool", len(chain.joints), 0, pin.SE3(end.matrix), pin.OP_FRAME)
        self._frame = model.addFrame(frame)
        self._data, self._lock = model.createData(), threading.Lock()

        links = [*(joint.origin for joint in chain.joints[1:]), end]
        reach = sum(float(np.linalg.norm(link.position)) for link in links) or 1.0
        self._tool_units = np.repeat([1 / reach, 0.0 if position_only else 1.0], 3)
        self._axis_units = np.where(np.array(axes.units) == "m", reach, 1.0)

    def __repr__(self) -> str:
        return f"<Kinematics from {self.base} to {self.tool}>"

    def pose(self, position: PerAxis) -> Pose:
        """The tool's pose with the axes there."""
        return Pose.from_matrix(self.evaluate(self._whole(position))[0])

    def jacobian(self, position: PerAxis) -> Vector:
        """6 × axes: the tool's linear and angular velocity in the base frame, for each axis."""
        return self.evaluate(self._whole(position))[1]

    def evaluate(self, position: Vector) -> tuple[Vector, Vector]:
        """The pose as a matrix, and the Jacobian."""
        pin, joints = self._pin, self._gains @ position + self._offsets
        with self._lock:
            jacobian = pin.computeFrameJacobian(
                self._model, self._data, joints, self._frame, pin.LOCAL_WORLD_ALIGNED
            )
            pose = pin.updateFramePlacement(self._model, self._data, self._frame).homogeneous
        return pose, jacobian.reshape(6, -1) @ self._gains

    def size(self, twist: Vector) -> float:
        """One figure for both parts of a twist or an error."""
        return float(np.linalg.norm(twist * self._tool_units))

    def rates(self, jacobian: Vector, twist: Vector) -> Rates:
        """The least axis motion that gives the twist. Nothing is damped, so its direction holds."""
        scaled = jacobian * self._tool_units[:, None] * self._axis_units
        left, leverages, right = np.linalg.svd(scaled, full_matrices=False)
        kept = leverages > _LOST
        rates = (twist * self._tool_units) @ left[:, kept] / leverages[kept] @ right[kept]
        effort, size = float(np.linalg.norm(rates)), self.size(twist)
        # An axis at its limit must not be stopped by what is only rounding.
        velocity = np.where(np.abs(rates) > _NOISE * effort, rates * self._axis_units, 0.0)
        possible = self.size(jacobian @ velocity - twist) <= _SHORTFALL * size
        return Rates(velocity, size / effort if effort else np.inf, possible)

    def impossible(self, where: str) -> Refused:
        """The refusal for a twist that is not possible."""
        if self.mask.bit_count() < 6 and not self.position_only:
            return Refused(
                "unreachable",
                f"{where}, the arm's {self.mask.bit_count()} axes cannot move the tool that way. "
                "If its orientation may change, choose the tool as position only.",
            )
        return Refused(
            "singular",
            f"{where}, the arm is at a singularity, such as a straight elbow or wrist, and cannot "
            "move the tool that way. Move its joints to another pose first.",
        )

    def _whole(self, position: PerAxis) -> Vector:
        values, given = self.axes.spread(position, "position")
        if missing := self.axes.named(self.mask & ~given):
            raise ValueError(f"position lacks {', '.join(missing)}, on which the tool depends.")
        return values


def load_kinematics(
    api: Api,
    axes: Axes,
    tool: str | None = None,
    offset: Pose | None = None,
    position_only: bool = False,
) -> Kinematics:
    robot = api.describe().robot
    digests = {resource.path: resource.sha256 for resource in (robot.resources if robot else [])}
    if URDF not in digests:
        why = "This cell has no URDF. Name one in its machine file, as robot.urdf."
        raise Refused(NO_KINEMATICS, why)
    joints = [axis.urdf_joint for axis in api.describe_ext().axes]
    driven = {joint: index for index, joint in enumerate(joints) if joint}
    chain = read_chain(api.resource(digests[URDF]), driven, tool)
    return Kinematics(axes, chain, offset, position_only)
