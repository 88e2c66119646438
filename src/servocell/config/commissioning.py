"""How fast and how far a commissioning jog may move an axis."""

from servocell.config.compiled import Axis

_SHARE_OF_VELOCITY = 0.05
_SHARE_OF_TRAVEL = 0.1
# A share of a fast or long axis would still be too much to watch and react to.
_MAX_VELOCITY = {"rad": 0.2, "m": 0.025}
_MAX_DISTANCE = {"rad": 0.5, "m": 0.1}


def commissioning_velocity(axis: Axis) -> float:
    return min(_SHARE_OF_VELOCITY * axis.max_velocity, _MAX_VELOCITY[axis.unit])


def commissioning_distance(axis: Axis) -> float:
    """Either way from where the jog began."""
    travel = axis.max_position - axis.min_position
    return min(_SHARE_OF_TRAVEL * travel, _MAX_DISTANCE[axis.unit])
