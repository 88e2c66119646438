"""URDFs, and the kinematics of their tools."""

from importlib.resources import files

import numpy as np

from servocell.client.cartesian.chain import read_chain
from servocell.client.cartesian.kinematics import Kinematics
from servocell.config.compiler import builtin_cell
from tests.client.described import axes_of
from tests.client.paths.played import axes_on

FOLDER = files("servocell.config") / "cell"
BUILT_IN = builtin_cell().machine
BENT = np.array([0.2, 0.4, 1.2, 0.3, 0.9, -0.4, 0, 0, 0])


def built_in_arm(**options):
    urdf = (FOLDER / "cell.urdf").read_bytes()
    driven = {axis.urdf_joint: index for index, axis in enumerate(BUILT_IN.axes)}
    return Kinematics(axes_on(BUILT_IN), read_chain(urdf, driven, None), **options)


def joint(parent, child, kind="revolute", xyz="0 0 0.3", rpy="0 0 0", axis="0 1 0", more=""):
    """It is named after its child."""
    return (
        f'<link name="{child}"/><joint name="{child}" type="{kind}"><parent link="{parent}"/>'
        f'<child link="{child}"/><origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>'
        f'<limit lower="-2" upper="2" velocity="1" effort="1"/>{more}</joint>'
    )


def urdf(*joints):
    return f'<robot name="arm"><link name="base"/>{"".join(joints)}</robot>'.encode()


def arm(text, driven, tool=None, **options):
    """`driven` names the joint of each axis."""
    chain = read_chain(text, {name: index for index, name in enumerate(driven)}, tool)
    return Kinematics(axes_of(*[{}] * len(driven)), chain, **options)


def off_line(kinematics, positions, direction):
    """How far the tool strays from the line through its first place, and how far it turns."""
    poses = np.array([kinematics.evaluate(position)[0] for position in positions])
    unit = direction / np.linalg.norm(direction)
    strayed = np.linalg.norm(np.cross(poses[:, :3, 3] - poses[0, :3, 3], unit), axis=1)
    return strayed.max(), abs(poses[:, :3, :3] - poses[0, :3, :3]).max()
