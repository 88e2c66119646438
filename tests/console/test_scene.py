import numpy as np
import pytest
import trimesh

from servocell.console import scene
from servocell.console.model import Sources

CUBE = trimesh.creation.box([2, 2, 2])


def urdf(first, joint='<origin xyz="0 0 1"/>', more=""):
    return f"""<robot name="r"><gazebo><undeclared:tag/></gazebo>
      <material name="red"><color rgba="1 0 0 1"/></material>
      <link name="b"/><link name="a">{first}</link>
      <joint name="j" type="revolute"><parent link="a"/><child link="b"/>{joint}</joint>
      {more}</robot>""".encode()


def mesh(kind, filename, more=""):
    return f'<{kind}><geometry><mesh filename="{filename}" {more}/></geometry></{kind}>'


def corners(link):
    return np.concatenate([np.frombuffer(s.vertices, "<f4").reshape(-1, 3) for s in link.shapes])


@pytest.mark.parametrize("kind", ["stl", "STL", "obj", "ply", "glb", "dae"])
def test_a_mesh_is_scaled_and_placed_in_its_link(kind):
    exported = CUBE.export(file_type=kind.lower())
    data = exported.encode() if isinstance(exported, str) else exported
    visual = mesh("visual", f"m.{kind}", 'scale="0.1 0.2 0.3"').replace(
        "<geometry>", f'<origin xyz="1 0 0" rpy="0 0 {np.pi / 2}"/><geometry>'
    )
    built = scene.build(Sources(urdf(visual), ["j"], {f"m.{kind}": data}))
    assert corners(built.links[0]).max(axis=0) == pytest.approx([1.2, 0.1, 0.3])
    assert built.note == ""


def test_collada_is_read_in_its_own_unit():
    text = CUBE.export(file_type="dae").decode()
    text = text.replace("<up_axis>", '<unit name="millimeter" meter="0.001"/><up_axis>')
    built = scene.build(Sources(urdf(mesh("visual", "m.dae")), ["j"], {"m.dae": text.encode()}))
    assert corners(built.links[0]).max() == pytest.approx(0.001)


@pytest.mark.parametrize("meshes", [{}, {"v.dae": b"<broken"}, {"v.dae": b""}])
def test_a_link_falls_back_on_its_collision_shape_and_then_on_rods(meshes):
    link = mesh("visual", "v.dae") + mesh("collision", "c.stl")
    built = scene.build(
        Sources(urdf(link), ["j"], meshes | {"c.stl": CUBE.export(file_type="stl")})
    )
    assert corners(built.links[0]).min() == -1 and built.note == ""
    built = scene.build(Sources(urdf(link), ["j"], meshes))
    assert corners(built.links[0])[:, 2].max() == pytest.approx(1)
    assert built.note.startswith("1 of 2 links are drawn as rods")


def test_a_mesh_past_the_budget_is_left_out(monkeypatch):
    monkeypatch.setattr(scene, "MAX_TRIANGLES", 11)
    meshes = {"m.stl": CUBE.export(file_type="stl")}
    assert "rods" in scene.build(Sources(urdf(mesh("visual", "m.stl")), ["j"], meshes)).note


def test_links_follow_their_parents_axes_and_mimics():
    ball = '<visual><geometry><sphere radius="1"/></geometry><material name="red"/></visual>'
    finger = """<link name="c"/><joint name="k" type="prismatic"><parent link="b"/>
      <child link="c"/><axis xyz="0 2 0"/><mimic joint="j" multiplier="-2" offset="0.1"/></joint>"""
    a, b, c = scene.build(Sources(urdf(ball, more=finger), [None, "j"], {})).links
    assert (a.parent, b.parent, c.parent) == (None, 0, 1) and a.shapes[0].colour == (1, 0, 0)
    assert b.origin[12:] == [0, 0, 1, 1] and b.drive == scene.Drive(1, 1, 0, False, [1, 0, 0])
    assert c.drive == scene.Drive(1, -2, 0.1, True, [0, 1, 0])
