"""The page in Chromium, against real daemons. It is one file so that they start only once."""

import http.server
import math
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

import servocell
from servocell.contract.codes import MotionMode
from tests.client.conftest import seems_live  # noqa: F401
from tests.console.rig import (
    LEASE_MS,
    LIFETIME_S,
    MACHINE,
    console_on,
    open_tab,
    power_on,
    press,
    shows,
    take_control,
    wait_until_free,
    wait_until_idle,
    wait_until_moving,
)
from tests.daemons import eventually, running_cell
from tests.proxy import Proxy


def lose_home(cell):
    with cell.control("test", lease_ms=LEASE_MS) as robot:
        robot.home()
        cell.inject.lost_frames(10**6)
        eventually(lambda: cell.status().core.home_valid_mask == 0)
        cell.inject.lost_frames(0)
        eventually(lambda: all(axis.pdo_fresh for axis in cell.status().core.axes))
        robot.reset_fault()


def jog_events(cell, after):
    return [event.type for event in cell.events(after) if event.type.startswith("jog_")]


def test_from_taking_control_to_a_jog_that_moves_the_axis_and_the_picture(console, visit, cell):
    page = visit(console.url, webgl=True)
    assert console.token not in page.url
    expect(page.locator("#recentre")).to_be_visible()
    expect(page.get_by_label("turn plus")).to_be_disabled()
    power_on(page)
    shows(page, axes="Ready", events="Armed", figures="µs", stop="Not an emergency stop")
    before, start = page.locator("#view").screenshot(), cell.position
    press(page, "turn plus")
    eventually(lambda: cell.position[0] > start[0] + 0.05)
    page.mouse.up()
    wait_until_idle(cell)
    assert cell.position[1] == pytest.approx(start[1], abs=1e-4)
    shows(page, axes=f"{math.degrees(cell.status().axes[0].logical_target):.2f}"[:-2])
    assert page.locator("#view").screenshot() != before
    page.click("#control")
    shows(page, owner="Nobody", power="Off")


def test_each_way_of_letting_go_ends_the_jog_at_once_and_keeps_power(page, cell):
    power_on(page)
    devtools, button = page.context.new_cdp_session(page), page.get_by_label("turn minus")

    def touch(kind, shift=0):
        box = button.bounding_box()
        finger = {"x": box["x"] + 20 - shift, "y": box["y"] + 20}
        points = [finger] if kind in ("Start", "Move") else []
        devtools.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    def by_mouse():
        press(page, "turn minus")

    def by_key(key):
        button.focus()
        page.keyboard.down(key)

    def lose_focus():
        page.evaluate("document.body.appendChild(document.createElement('iframe')).focus()")

    def hide():
        page.evaluate("""() => {
            Object.defineProperty(document, "hidden", { value: true, configurable: true });
            document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
        }""")

    ways = {
        "mouse up": (by_mouse, page.mouse.up, None),
        "mouse off": (by_mouse, lambda: page.mouse.move(5, 300), page.mouse.up),
        "finger up": (lambda: touch("Start"), lambda: touch("End"), None),
        "finger off": (lambda: touch("Start"), lambda: touch("Move", 200), lambda: touch("End")),
        "touch cancelled": (lambda: touch("Start"), lambda: touch("Cancel"), None),
        "arrow up": (lambda: by_key("ArrowLeft"), lambda: page.keyboard.up("ArrowLeft"), None),
        "another key": (
            lambda: by_key("Space"),
            lambda: page.keyboard.down("ArrowRight"),
            lambda: page.keyboard.up("Space"),
        ),
        "Halt": (by_mouse, lambda: page.keyboard.down("Escape"), page.mouse.up),
        "focus lost": (by_mouse, lose_focus, page.mouse.up),
        "hidden": (by_mouse, hide, None),
    }
    for way, (begin, end, tidy) in ways.items():
        after, start = cell.api.events().latest_sequence, cell.position[0]
        begin()
        wait_until_moving(cell)
        end()
        wait_until_idle(cell)
        events = jog_events(cell, after)
        assert events.count("jog_begin") == 1 and "jog_expired" not in events, way
        assert cell.status().core.armed and cell.position[0] < start, way
        if tidy:
            tidy()
        shows(page, motion="Idle", hint="Hold")
        expect(page.locator("#switch")).to_be_enabled()


@contextmanager
def frozen(page, proxy):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Debugger.enable")
    with page.context.expect_console_message():  # Nothing runs after this line of the page.
        page.evaluate("setTimeout(() => { console.log('frozen'); debugger; })")
    yield
    devtools.send("Debugger.resume")


@contextmanager
def delayed(page, proxy):
    """Input keeps coming, at its usual rate, but too late."""
    proxy.up_s = LIFETIME_S + 0.1
    yield
    time.sleep(0.3)
    proxy.up_s = 0


@pytest.mark.parametrize("trouble", [frozen, delayed])
def test_without_fresh_input_the_cores_deadline_ends_the_jog_for_good(
    console, visit, cell, trouble
):
    with Proxy(console.port) as proxy:
        page = visit(console.through(proxy))
        power_on(page)
        after = cell.api.events().latest_sequence
        press(page, "turn plus")
        wait_until_moving(cell)
        cursor = cell.telemetry_cursor()
        with trouble(page, proxy):
            lost_ns = time.monotonic_ns()
            wait_until_idle(cell)
        batches = cell.telemetry_until_now(cursor)
        last_deadline_ns = max(b.records["jog_input_deadline_host_ns"].max() for b in batches)
        assert 0 < last_deadline_ns <= lost_ns + LIFETIME_S * 1e9
        shows(page, notices="input came late")  # The button is still down, and the page is back.
        page.wait_for_timeout(300)
        assert jog_events(cell, after).count("jog_begin") == 1
        assert cell.status().motion.mode == MotionMode.IDLE


def test_a_closed_tab_or_a_dropped_link_ends_the_jog_and_gives_control_back(console, visit, cell):
    with Proxy(console.port) as proxy:
        page = visit(console.through(proxy))
        for lose in proxy.cut, page.close:
            page.mouse.up()
            power_on(page)
            press(page, "turn minus")
            wait_until_moving(cell)
            lose()
            wait_until_free(cell)
            status = cell.status()
            assert status.motion.mode == MotionMode.IDLE and not status.core.armed
            if not page.is_closed():
                shows(page, owner="Nobody")  # It comes back by itself, but not into control.


def test_a_forgotten_tab_does_not_keep_control(console, page):
    power_on(page)
    console.settings.idle_s = 0.2
    shows(page, owner="Nobody", power="Off", notices="nobody had used it")


def test_a_fault_shows_its_cause_and_the_way_back(page, cell):
    power_on(page)
    press(page, "turn plus")
    wait_until_moving(cell)
    cell.inject.drive_alarm("turn")
    try:
        shows(page, troubles="turn: the drive raised an alarm", motion="Fault", power="Off")
        shows(page, troubles="Next: remove the cause", events="Fault: drive_readiness on turn")
        page.mouse.up()
        page.get_by_role("button", name="Reset", exact=True).click()
        shows(page, notices="the cause of the fault is still there", owner="This page")
    finally:
        cell.inject.drive_alarm("turn", active=False)
    page.get_by_role("button", name="Reset", exact=True).click()
    expect(page.locator("#troubles")).to_be_empty()
    page.click("#switch")
    press(page, "turn minus")
    wait_until_moving(cell)


def test_a_fault_that_no_reset_clears_and_a_lost_recording_are_told_as_such(visit, tmp_path):
    (not_a_folder := tmp_path / "state").touch()
    with (
        running_cell(MACHINE, env={"XDG_STATE_HOME": not_a_folder}) as own,
        servocell.connect(own.socket, timeout=60) as cell,
        console_on(address=own.socket) as console,
    ):
        page = visit(console.url)
        with cell.control("test", lease_ms=LEASE_MS) as robot:
            robot.home()
            robot.power_on()
            robot.set_output("gripper", True)
            cell.inject.input("gripper", False)
            shows(page, troubles="restart rt-core", motion="Fault")
        take_control(page)
        shows(page, hint="No reset clears", troubles="could not be saved")
        expect(page.locator("#troubles button")).to_have_count(0)


def test_a_live_cell_says_so_and_gets_a_new_zero_only_when_that_is_confirmed(
    cell, console, visit, request
):
    lose_home(cell)
    request.getfixturevalue("seems_live")
    page = visit(console.url, expected="LIVE ROBOT")
    take_control(page)
    expect(page.locator("#speed-shown")).to_have_text("10 %")

    open_tab(page, "Commission")
    shows(page, hint="No travel limit applies", axes="Home required")
    press(page, "turn plus")
    wait_until_moving(cell)
    page.mouse.up()
    eventually(lambda: not cell.status().core.axis_enable_mask)

    page.click("#home")
    shows(page, rezero="turn at 0°, <b>lift at 0 mm")
    page.click("#rezero-no")
    expect(page.locator("#rezero")).to_be_hidden()
    assert cell.status().core.home_valid_mask == 0
    page.click("#home")
    page.click("#rezero-yes")
    shows(page, home="Homed")
    assert cell.position == pytest.approx([0, 0], abs=1e-3)


def test_a_step_moves_by_its_size(page, cell):
    power_on(page)
    start = cell.position
    open_tab(page, "Step")
    page.get_by_role("button", name="1° · 1 mm", exact=True).click()
    for label in "turn minus", "<b>lift plus":
        page.get_by_label(label).click()
        shows(page, events=" completed")
        eventually(lambda: not np.allclose(cell.position, start, atol=5e-4))
        expect(page.locator("#switch")).to_be_enabled()
    expected = start + np.array([-math.radians(1), 0.001])
    eventually(lambda: np.allclose(cell.position, expected, atol=1e-4))


def test_the_tool_is_jogged_along_the_base_or_told_why_not(page, cell):
    power_on(page)
    open_tab(page, "Cartesian")
    expect(page.get_by_label("Tool Rz plus")).to_be_disabled()
    press(page, "Tool X plus")
    shows(page, notices="cannot move the tool that way")
    page.mouse.up()
    start = cell.position
    press(page, "Tool Z minus")
    wait_until_moving(cell, axis=1)
    page.mouse.up()
    wait_until_idle(cell)
    assert cell.position[1] < start[1] and cell.position[0] == pytest.approx(start[0], abs=1e-4)
    shows(page, directions=f"{1000 * (0.5 + cell.status().axes[1].logical_target):.2f}"[:-2])


def test_a_program_is_loaded_approached_slowed_paused_halted_and_stopped(page, cell):
    power_on(page)
    open_tab(page, "Program")

    def load(name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        page.set_input_files("#file", file)

    load("notes.rdt", b"not a program")
    shows(page, notices="notes.rdt is not a sound .rdt program")
    first = cell.position[0] + 0.02
    wave = first + 0.5 * (1 - np.cos(np.linspace(0, 20 * np.pi, 6001)))[:, None] / 2
    load("<u>wave.rdt", servocell.write_program(wave))
    shows(page, program="<u>wave.rdt60.0 s")
    expect(page.locator("#run")).to_be_disabled()

    def run():
        page.click("#approach")
        page.click("#run")
        shows(page, hint="The program is running", motion="Moving")
        eventually(lambda: cell.position[0] > first + 0.005)

    run()
    page.fill("#speed", "40")
    eventually(lambda: cell.diagnostics().playback.speed == 0.4)
    page.click("#pause")
    eventually(lambda: cell.diagnostics().playback.rate == 0)
    page.get_by_role("button", name="Resume").click()
    eventually(lambda: cell.diagnostics().playback.rate > 0)
    page.click("#halt")
    shows(page, motion="Idle", power="On")
    run()
    page.click("#stop")
    shows(page, motion="Idle", power="Off", owner="This page")
    expect(page.locator("#notices")).to_be_empty()


def test_a_second_page_can_stop_but_not_move(console, page, visit, cell):
    power_on(page)
    other = visit(console.url)
    shows(other, hint="can only watch")
    expect(other.get_by_label("turn plus")).to_be_disabled()
    other.click("#stop")
    eventually(lambda: not cell.status().core.armed)


def test_names_and_labels_stay_text_and_stop_stays_in_sight(page, cell):
    with cell.control("<script>alert(2)</script>", lease_ms=LEASE_MS) as robot:
        robot.mark("<h1>here")
        shows(page, owner="<script>alert(2)</script>", events="Mark: <h1>here")
        shows(page, name="<img src=x onerror=alert(1)>", axes="<b>lift", signals="part")
        assert page.locator("body script, h1, #name *, #axes b").count() == 0
        page.click("#stop")
        shows(page, notices="use the emergency stop")
    for width, height in (1440, 900), (1024, 768), (768, 1024), (390, 800):
        page.set_viewport_size({"width": width, "height": height})
        page.locator("#log").scroll_into_view_if_needed()
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        expect(page.locator("#mode")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_remote_cell_is_jogged_and_sends_telemetry_only_on_request(daemons, visit, cell):
    with console_on(**daemons.access()) as console:
        page = visit(console.url)
        power_on(page)
        press(page, "turn plus")
        wait_until_moving(cell)
        page.mouse.up()
        assert "µs" not in page.inner_text("#figures")
        page.click("#scope-run")
        shows(page, figures="µs")
    assert cell.diagnostics().owner is None
    shows(page, outage="No link to the console", power="Unknown")


def test_a_page_without_the_token_or_of_another_origin_gets_nothing(console, visit):
    page = visit(console.url.partition("#")[0], expected=None)
    shows(page, outage="no valid token")
    expect(page.locator("main")).to_be_hidden()

    connect = """address => new Promise(done => {
        const link = new WebSocket(address);
        link.onmessage = () => done("served");
        link.onclose = () => done("refused");
    })"""
    address = f"ws://127.0.0.1:{console.port}/api/link?token="
    assert page.evaluate(connect, address) == "refused"
    assert page.evaluate(connect, address + console.token) == "served"
    with another_site() as url:
        page.goto(url)
        assert page.evaluate(connect, address + console.token) == "refused"


@contextmanager
def another_site():
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<p>")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
