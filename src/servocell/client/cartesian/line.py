"""A straight line of the tool, as a path of the axes."""

import math

import numpy as np

from servocell.client.axes import Vector
from servocell.client.cartesian.kinematics import MIN_LEVERAGE, Kinematics
from servocell.client.cartesian.library import pinocchio
from servocell.client.cartesian.pose import Pose
from servocell.client.errors import Refused
from servocell.client.paths.shape import Path

_JOINT_STEP = 0.02  # rad or m from one knot to the next, so the arm cannot change its posture
_MIN_LEVERAGE = MIN_LEVERAGE / 2  # so that a line can start wherever a jog has stopped
_MIN_STEPS = 4
_MAX_STEPS = 5000
_CORRECTIONS = 8
_EXACT = 1e-12
_CLOSE_ENOUGH = 1e-5  # in a direction in which the tool cannot move
_NO_DISTANCE = 1e-9
_HALF_TURN = math.radians(179.9)  # beyond it, a tracking error could choose the direction


class Line:
    """From the tool's pose at `start` to `goal`, turning evenly about one axis on the way."""

    def __init__(self, kinematics: Kinematics, start: Vector, goal: Pose) -> None:
        self._kinematics, self._start, self._pin = kinematics, start, pinocchio()
        self._origin = kinematics.evaluate(start)[0]
        self._twist = self._error(self._origin, goal.position, goal.rotation)
        if not kinematics.position_only and np.linalg.norm(self._twist[3:]) > _HALF_TURN:
            raise ValueError(
                "That pose is half a turn away, so the tool could turn either way. Go there in "
                "two steps."
            )
        self.length = float(np.linalg.norm(self._twist[:3]))

    def path(self) -> Path | None:
        """Its places go from 0 to 1. None if the tool is there already."""
        if self._kinematics.size(self._twist) < _NO_DISTANCE:
            return None
        places, positions, slopes = [0.0], [self._start], [self._slope(self._start, 0)]
        while (place := places[-1]) < 1:
            if len(places) > _MAX_STEPS:
                raise self._out_of_reach(place)
            left, slope = 1 - place, slopes[-1]
            steps = math.ceil(left * max(_MIN_STEPS, np.abs(slope).max() / _JOINT_STEP) - 1e-6)
            step = left / max(steps, 1)
            halfway = self._slope(positions[-1] + slope * step / 2, place)
            places.append(place + step if steps > 1 else 1.0)
            positions.append(self._corrected(positions[-1] + halfway * step, places[-1]))
            self._check_travel(positions[-1], places[-1])
            slopes.append(self._slope(positions[-1], places[-1]))
        bends = np.gradient(slopes, places, axis=0, edge_order=2)
        return Path(np.array(places), np.array(positions), np.array(slopes), bends)

    def _slope(self, position: Vector, place: float) -> Vector:
        kinematics = self._kinematics
        rates = kinematics.rates(kinematics.evaluate(position)[1], self._twist)
        if not rates.possible or (rates.leverage < _MIN_LEVERAGE and not place):
            raise kinematics.impossible(_where(place))
        if rates.leverage < _MIN_LEVERAGE:
            raise self._out_of_reach(place)
        return rates.velocity

    def _corrected(self, position: Vector, place: float) -> Vector:
        """Newton's method, from a guess that is close."""
        kinematics, guess, moved = self._kinematics, position, self._twist * place
        wanted = self._origin[:3, 3] + moved[:3], self._pin.exp3(moved[3:]) @ self._origin[:3, :3]
        for _ in range(_CORRECTIONS):
            pose, jacobian = kinematics.evaluate(position)
            error = self._error(pose, *wanted)
            if kinematics.size(error) < _EXACT:
                break
            position = position + kinematics.rates(jacobian, error).velocity
        if np.abs(position - guess).max() > _JOINT_STEP / 2:
            raise self._out_of_reach(place)
        if kinematics.size(error) > _CLOSE_ENOUGH:
            raise kinematics.impossible(_where(place))
        return position

    def _error(self, pose: Vector, position: Vector, rotation: Vector) -> Vector:
        return np.append(position - pose[:3, 3], self._pin.log3(rotation @ pose[:3, :3].T))

    def _check_travel(self, position: Vector, place: float) -> None:
        axes = self._kinematics.axes
        beyond = np.maximum(axes.min_position - position, position - axes.max_position)
        for axis in np.flatnonzero((beyond > axes.resolution) & (position != self._start))[:1]:
            raise Refused(
                "outside_limits",
                f"{_where(place)}, {axes.names[axis]} would be outside its travel of "
                f"{axes.min_position[axis]:g} to {axes.max_position[axis]:g} {axes.units[axis]}.",
                [axes.names[axis]],
            )

    def _out_of_reach(self, place: float) -> Refused:
        x, y, z = self._origin[:3, 3] + self._twist[:3] * place
        return Refused(
            "unreachable",
            f"{_where(place)}, at x {x:z.3f}, y {y:z.3f}, z {z:z.3f} m, the tool would leave the "
            "arm's reach, or come too near a singularity.",
        )


def _where(place: float) -> str:
    return f"{place:.0%} of the way along the line" if place else "Where the line starts"
