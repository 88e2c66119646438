import pytest

LIVE = """
backend = "live"
interface = "enp2s0"
runtime = { cpu = 3, priority = 85 }
cycle_ns = 1_000_000
max_cycle_lateness_ns = 2_000_000

[[axes]]
name = "J1"
slave_position = 0
profile = "a6ec"
type = "rotary"
wire_counts_per_rev = 131072
wire_revs_per_axis_rev = 50
sign = 1
limits = { min = -2.0, max = 2.0, max_velocity = 1.0 }
max_acceleration = 4.0
brake = { present = false, gravity_axis = false }
homing_method = 35
home_position = 0.0
"""


@pytest.fixture
def live_file(tmp_path):
    path = tmp_path / "machine.toml"
    path.write_text(LIVE)
    return path
