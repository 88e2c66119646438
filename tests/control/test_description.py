import hashlib

import msgspec

from servocell.config.artefact import write_artefact
from servocell.config.compiler import builtin_cell
from servocell.contract import wire
from servocell.contract.published import CONTRACT_FILE, OPENAPI_FILE
from tests.control.served import provokes, served, with_io
from tests.rig import axis, machine, servo


async def test_describe_gives_the_machine_and_the_contract():
    async with served(machine(servo(home_position=0.25), axis(sign=-1))) as api:
        found = msgspec.convert(await api.get("/v1/describe"), wire.Description)
        assert found.capabilities_digest == hashlib.sha256(CONTRACT_FILE.read_bytes()).hexdigest()
        assert (found.backend, found.contract_version) == ("simulation", 2)
        assert len({capability.name for capability in found.capabilities}) == 33
        axes = [(a.index, a.id, a.sign, a.native_home, a.max_velocity) for a in found.axes]
        assert axes == [(0, "J1", 1, True, 1.0), (1, "J2", -1, False, 1.0)]
        assert found.drives[0].config_name == "cia402_sim_servo"
        assert found.drives[0].verified_identity.expected_vendor_id == 0xFFFFFFFE
        assert (found.robot, found.io) == (None, None)
        more = await api.get("/v1/ext/describe")
        axes = [(a["id"], a["home_position"], a["absolute_encoder"]) for a in more.pop("axes")]
        assert axes == [("J1", 0.25, True), ("J2", 0.0, False)]
        assert more == {
            "pair_id": "cell-a",
            "pair_revision": 1,
            "anchors_kept": False,
            "can_inject": True,
            "meshes": {},
        }
        assert (await api.request("GET", "/v1/ext/openapi.json")).raw == OPENAPI_FILE.read_bytes()


async def test_describe_gives_the_terminals_policy():
    async with served(with_io()) as api:
        io = (await api.get("/v1/describe"))["io"]
        assert [each["class"] for each in io["inputs"]] == ["fast", "supervisory"]
        assert [each["class"] for each in io["outputs"]] == ["process", "process", "torch"]
        assert io["torch_qualified"] is False


@provokes("resource_unknown")
async def test_each_listed_resource_is_served_by_its_digest(tmp_path):
    cell = builtin_cell()
    async with served(cell.machine, compiled_config=write_artefact(cell, tmp_path)) as api:
        listed = (await api.get("/v1/describe"))["robot"]["resources"]
        assert "robot.urdf" in [each["path"] for each in listed]
        for each in listed:
            answer = await api.request("GET", f"/v1/resources/{each['sha256']}")
            assert hashlib.sha256(answer.raw).hexdigest() == each["sha256"]
            assert answer.headers["ETag"] == f'"{each["sha256"]}"'
            assert answer.headers["Content-Type"] == each["media_type"]
        for name in "", "0" * 64, "robot.urdf", listed[0]["sha256"].upper():
            answer = await api.request("GET", f"/v1/resources/{name}")
            answer.refused("resource_unknown", status=404)


async def test_a_viewer_learns_the_urdf_joint_of_each_axis():
    async with served(builtin_cell().machine) as api:
        described = await api.get("/v1/ext/describe")
    assert [axis["urdf_joint"] for axis in described["axes"]] == [f"J{n}" for n in range(1, 10)]
    assert described["meshes"] == {}
