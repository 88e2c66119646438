"""Forward kinematics by an independent library."""

import kinpy
import numpy as np

from tests.client.cartesian.arms import arm, joint, urdf


def words(values):
    return " ".join(map(repr, values.tolist()))


def difference_from_kinpy(seed):
    """The most by which the pose matrices of a random arm differ from another library's."""
    random = np.random.default_rng(seed)
    kinds = ["revolute", *random.choice(["revolute", "continuous", "prismatic", "fixed"], 8)]
    links = ["base", *(f"link{number}" for number in range(9))]
    joints = []
    for parent, child, kind in zip(links, links[1:], kinds, strict=False):
        xyz, rpy, axis = random.uniform(-3, 3, (3, 3))
        axis /= np.linalg.norm(axis)
        joints.append(joint(parent, child, kind, words(xyz / 10), words(rpy), words(axis)))
    text = urdf(*random.permutation(joints))
    moving = [link for link, kind in zip(links[1:], kinds, strict=True) if kind != "fixed"]
    driven = random.permutation(moving).tolist()
    ours, theirs = arm(text, driven), kinpy.build_chain_from_urdf(text)
    differences = []
    for position in random.uniform(-7, 7, (5, len(driven))):
        expected = theirs.forward_kinematics(dict(zip(driven, position, strict=True)))["link8"]
        differences.append(ours.pose(position).matrix - expected.matrix())
    return np.abs(differences).max()
