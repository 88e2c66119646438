"""What is really on the cable, as tshark sees it."""

import shutil
import struct
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest

import servocell
from servocell.bus.ethercat.routing import devices, route
from servocell.config.compiler import compile_file
from servocell.contract.injection import Push
from tests.daemons import PATIENCE_S, eventually
from tests.network import lacking
from tests.wire.live import CYCLE_NS, bench, document, powered

COUNT = 9
LRW = 12


@contextmanager
def capturing(live):
    if not shutil.which("tshark"):
        lacking("this test needs tshark")
    file = live.folder / "bus.pcap"
    command = [*live.net.prefix, "dumpcap", "-q", "-P", "-B", "32", "-i", live.net.master]
    with (
        file.open("wb") as output,
        subprocess.Popen([*command, "-w", "-"], stdout=output) as process,
    ):
        try:
            eventually(lambda: file.stat().st_size or process.poll() is not None)
            yield file
        finally:
            process.terminate()
            process.wait(PATIENCE_S)


def tshark(file, *options):
    command = ["tshark", "-n", "-r", "-", *options]
    with file.open("rb") as capture:
        return subprocess.run(command, stdin=capture, capture_output=True, check=True).stdout


def written(file):
    """The host's monotonic time and the bytes of each frame that carries outputs."""
    data, at, seen = file.read_bytes(), 24, None
    to_monotonic_ns = time.monotonic_ns() - time.time_ns()
    while at < len(data):
        seconds, microseconds, size, _ = struct.unpack_from("4I", data, at)
        frame = data[at + 16 : at + 16 + size]
        at += 16 + size
        length = int.from_bytes(frame[22:24], "little") & 0x7FF
        unanswered = frame[26 + length : 28 + length] == b"\0\0"
        if frame[16] == LRW and unanswered and frame != seen:
            seen = frame
            yield seconds * 10**9 + microseconds * 1000 + to_monotonic_ns, frame


def test_every_frame_decodes_and_controlwords_are_zero_after_stop_and_expiry():
    with bench(document(COUNT)) as live:
        live.emulator.inject(Push(0, 0.5))
        with capturing(live) as file, live.cell() as cell:
            boot_counts = live.emulator.report().slaves[0].position
            with powered(cell) as robot:
                robot.move_to([0.05] * COUNT, speed=1)
                with robot.jog(lifetime=2) as jog:
                    jog.set([0.2] * COUNT)
                robot.move_to([1.0] * COUNT, wait=False)
                robot.stop()
                stop = cell.diagnostics().power_removal
                time.sleep(20 * CYCLE_NS / 1e9)

            resumed_ns = time.monotonic_ns()
            grant = cell.api.acquire("test", cell.binding(), lease_ms=2000).data
            fence = servocell.Fence(grant.session, grant.generation)
            cell.api.enable(fence, (1 << COUNT) - 1)
            expiry_ns = cell.status().grant.deadline_host_ns
            eventually(lambda: cell.diagnostics().power_removal.time_ns > resumed_ns)
            expiry = cell.diagnostics().power_removal

        fields = ["frame.protocols", "_ws.malformed", "_ws.expert.message"]
        rows = tshark(file, "-Tfields", *(f"-e{field}" for field in fields)).decode().splitlines()
        assert len(rows) > 1000
        for protocols, malformed, remarks in (row.split("\t") for row in set(rows)):
            assert protocols.startswith("eth:ethertype:ecatf:ecat")
            assert (malformed, remarks) == ("", "")
        plan, _ = route(devices(compile_file(live.file).machine), 0, False)
        times_ns, frames = zip(*written(file), strict=True)

    starts = [member.frame_output for member in plan.members[:COUNT]]
    words = np.array([[struct.unpack_from("<H", f, at)[0] for at in starts] for f in frames])
    times_ns = np.array(times_ns)
    first_target = struct.unpack_from("<i", frames[0], starts[0] + 2)[0]
    assert not words[0].any() and first_target == pytest.approx(boot_counts, abs=5) != 0
    assert stop.cause == "stop" and expiry.time_ns >= expiry_ns - CYCLE_NS
    for start_ns, end_ns in (stop.time_ns, resumed_ns), (expiry.time_ns, times_ns[-1] + 1):
        # Capture times are whole microseconds, on another clock.
        first = np.searchsorted(times_ns, start_ns - 20_000)
        assert (words[first - 1] == 0x0F).all()
        assert len(after := words[first : np.searchsorted(times_ns, end_ns)]) and not after.any()
