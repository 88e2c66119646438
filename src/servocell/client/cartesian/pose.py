"""Where a frame is, and how it is turned."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from servocell.client.axes import Vector, finite
from servocell.client.cartesian.library import pinocchio

Frame = Literal["base", "tool"]
ZERO = 0.0, 0.0, 0.0
_ROUNDING = 1e-3  # as in a rotation that was typed with four decimals
_LARGEST = 1e9  # well short of any overflow


class Pose:
    """A `position` in m and a `rotation` matrix. `a @ b` is b, given in the frame of a."""

    def __init__(self, position: ArrayLike = ZERO, rotation: ArrayLike | None = None) -> None:
        self.position = shaped(position, "position", 3).copy()
        self.rotation = np.eye(3) if rotation is None else _proper(rotation)
        self.position.flags.writeable = self.rotation.flags.writeable = False

    @classmethod
    def from_rpy(cls, position: ArrayLike, rpy: ArrayLike) -> Pose:
        """Roll, pitch and yaw in rad about the fixed x, y and z axes, as in a URDF."""
        return cls(position, pinocchio().rpy.rpyToMatrix(shaped(rpy, "rpy", 3)))

    @classmethod
    def from_quaternion(cls, position: ArrayLike, xyzw: ArrayLike) -> Pose:
        """The scalar part comes last, as in ROS and SciPy."""
        parts = shaped(xyzw, "xyzw", 4)
        if abs((length := np.linalg.norm(parts)) - 1) > _ROUNDING:
            raise ValueError(f"xyzw must have length 1, not {length:g}.")
        return cls(position, pinocchio().Quaternion(parts / length).matrix())

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Pose:
        whole = shaped(matrix, "matrix", 4, 4)
        if not np.allclose(whole[3], [0, 0, 0, 1]):
            raise ValueError(f"The last row of matrix must be 0, 0, 0, 1, not {whole[3]}.")
        return cls(whole[:3, 3], whole[:3, :3])

    @property
    def rpy(self) -> Vector:
        return np.array(pinocchio().rpy.matrixToRpy(self.rotation))

    @property
    def quaternion(self) -> Vector:
        """x, y, z, w."""
        return np.array(pinocchio().Quaternion(self.rotation.copy()).coeffs())

    @property
    def matrix(self) -> Vector:
        return np.vstack([np.column_stack([self.rotation, self.position]), [0, 0, 0, 1]])

    def __repr__(self) -> str:
        position, rpy = ((part.round(6) + 0.0).tolist() for part in (self.position, self.rpy))
        return f"Pose.from_rpy({position}, {rpy})"

    def __matmul__(self, other: Pose) -> Pose:
        return Pose.from_matrix(self.matrix @ other.matrix)

    def inverse(self) -> Pose:
        return Pose(-self.rotation.T @ self.position, self.rotation.T)

    def moved(
        self, linear: ArrayLike = ZERO, angular: ArrayLike = ZERO, frame: Frame = "base"
    ) -> Pose:
        """Shifted by `linear` (m), and turned about its own origin by `angular`.

        That is a rotation vector: an axis, as long as the angle in rad. Both are along the axes
        of the base, or of this pose itself with `frame="tool"`.
        """
        step = in_base(self.rotation, linear, angular, frame)
        return Pose(self.position + step[:3], pinocchio().exp3(step[3:]) @ self.rotation)


def in_base(rotation: Vector, linear: ArrayLike, angular: ArrayLike, frame: Frame) -> Vector:
    """Both parts in one vector, along the base's axes, for a tool that is so turned."""
    if frame not in ("base", "tool"):
        raise ValueError(f"frame is 'base' or 'tool', not {frame!r}.")
    parts = np.array([shaped(linear, "linear", 3), shaped(angular, "angular", 3)])
    return (parts @ rotation.T if frame == "tool" else parts).ravel()


def shaped(values: ArrayLike, what: str, *shape: int) -> Vector:
    array = finite(values, what)
    if array.shape != shape:
        wanted = " × ".join(map(str, shape))
        raise ValueError(f"{what} must be {wanted} numbers; its shape is {array.shape}.")
    if (largest := np.abs(array).max()) > _LARGEST:
        raise ValueError(f"{what} holds {largest:g}, and the most is {_LARGEST:g}.")
    return array


def _proper(rotation: ArrayLike) -> Vector:
    """The nearest true rotation, so that rounding never builds up."""
    matrix = shaped(rotation, "rotation", 3, 3)
    left, stretches, right = np.linalg.svd(matrix)
    if np.abs(stretches - 1).max() > _ROUNDING or np.linalg.det(matrix) < 0:
        raise ValueError("rotation must be a rotation matrix; this one stretches or mirrors.")
    return np.asarray(left @ right)
