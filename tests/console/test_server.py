"""The console as any program on this host would meet it, with no browser."""

import http.client
import json
import signal
import socket
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import servocell
from servocell.cli.main import run
from servocell.console.settings import Settings
from servocell.contract.rdt import MAX_FILE_BYTES
from tests.cli.bench import finished, started, state_of
from tests.console.rig import LEASE_MS, MACHINE, Console, wait_until_free
from tests.daemons import PATIENCE_S, eventually, short_folder


def get(console, path, method="GET", **headers):
    link = http.client.HTTPConnection("127.0.0.1", console.port, timeout=PATIENCE_S)
    link.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    with link.getresponse() as response:
        return response.status, response.read().decode(), response.headers


class Page:
    def __init__(self, link):
        self.link, self.state, self.notices, self.stamp = link, {}, [], 0
        self.events = []

    def send(self, kind, **fields):
        self.link.send(json.dumps({"type": kind, "stamp": self.stamp, **fields}))

    def until(self, condition):
        give_up = time.monotonic() + PATIENCE_S / 4
        while not condition():
            assert time.monotonic() < give_up, self.notices
            frame = json.loads(self.link.recv(PATIENCE_S))
            self.stamp = frame["stamp"]
            self.state |= frame["changes"]
            self.notices += frame["notices"]
            self.events += [event["text"] for event in frame["events"]]
            self.send("pulse", held=False, scope=False)

    def do(self, kind, outcome, **fields):
        self.send(kind, **fields)
        self.until(lambda: outcome() and not self.state["pendant"]["activity"])

    def power_on(self):
        self.do("take", lambda: self.state["pendant"])
        if not self.state["overview"]["homed"]:
            self.do("home", lambda: self.state["overview"]["homed"])
        self.do("poweron", lambda: self.state["overview"]["power"] == "on")


@contextmanager
def opened(console):
    address = f"ws://127.0.0.1:{console.port}/api/link?token={console.token}"
    with connect(address, proxy=None, open_timeout=PATIENCE_S, max_queue=None) as link:
        page = Page(link)
        page.until(lambda: page.state.get("overview"))
        yield page


@pytest.mark.parametrize("path", ["check", "link", "model", "program"])
def test_every_route_to_the_cell_needs_the_token_the_host_and_the_origin(console, path):
    method = "POST" if path == "program" else "GET"
    for wrong in "", "?token=", f"?token={console.token[:-1]}", "?token=%C3%A9":
        assert get(console, f"/api/{path}{wrong}", method)[0] == 401
    right = f"/api/{path}?token={console.token}"
    for host in f"example.test:{console.port}", "127.0.0.1.example.test", "":
        status, text, _ = get(console, right, method, Host=host)
        assert status == 403 and "only to 127.0.0.1" in text
    for origin in "http://example.test", "null", f"http://127.0.0.1:{console.port + 1}":
        status, text, _ = get(console, right, method, Origin=origin)
        assert status == 403 and "own page" in text


def test_only_the_pages_files_are_served_and_no_page_may_frame_them(console):
    status, text, headers = get(console, "/")
    assert status == 200 and console.token not in text
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    for path in "/../server.py", "/..%2Fserver.py", "/server.py":
        assert get(console, path)[0] == 404


def test_too_large_a_program_is_refused_unread(console):
    path, length = f"/api/program?token={console.token}", str(MAX_FILE_BYTES + 1)
    status, text, _ = get(console, path, "POST", Content_Length=length)
    assert status == 400 and "at most" in text


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("speed", {"fraction": 2}, "fraction"),
        ("jog", {"axis": 0, "sign": 5}, "sign"),
        ("pulse", {"held": True, "scope": False, "stamp": 1e18}, "stamp"),
        ("fly", {}, "fly"),
    ],
)
def test_a_bad_message_ends_the_visit_and_its_control(console, cell, kind, fields, cause):
    with opened(console) as page:
        page.do("take", lambda: page.state["pendant"])
        page.send(kind, **fields)
        with pytest.raises(ConnectionClosed, match=cause):
            page.until(lambda: False)
    wait_until_free(cell)


def test_a_command_that_was_held_up_moves_nothing_but_a_late_stop_counts(console, cell):
    with opened(console) as page:
        page.power_on()
        after, old = cell.api.events().latest_sequence, page.stamp - 100
        page.do("step", lambda: page.notices, axis=0, distance=0.1, stamp=old)
        assert "held up" in page.notices.pop()
        page.do("jog", lambda: page.notices, axis=0, sign=1, stamp=page.stamp - 3)
        assert "came late" in page.notices.pop()
        page.do("step", lambda: page.notices, axis=7, distance=0.1)
        assert "no axis 7" in page.notices.pop()
        page.do("run", lambda: page.notices, digest="sha256:00")
        assert "Another program" in page.notices.pop()
        assert {event.type for event in cell.events(after)} <= {"grant_renewed"}
        page.do("stop", lambda: page.state["overview"]["power"] == "off", stamp=old)


@pytest.mark.parametrize("pause_s", [0, 0.002, 0.01])
def test_a_stop_right_behind_power_on_leaves_no_power(console, cell, pause_s):
    with opened(console) as page:
        page.power_on()
        page.do("poweroff", lambda: page.state["overview"]["power"] == "off")
        generation = cell.diagnostics().owner.generation
        page.send("poweron")
        time.sleep(pause_s)
        page.send("stop")
        eventually(lambda: cell.diagnostics().owner.generation >= generation + 2)
        page.until(lambda: not page.state["pendant"]["activity"])
        eventually(lambda: not cell.status().core.axis_enable_mask)


def test_a_page_that_falls_silent_loses_control(console, cell):
    with opened(console) as page:
        page.power_on()
        console.settings.silence_s = 0.2
        page.send("pulse", held=False, scope=False)
        wait_until_free(cell)


def test_a_new_core_does_not_repeat_the_events(console, cell, monkeypatch):
    status, looks = servocell.Api.status, []

    def of_another_core(api):
        looks.append(now := status(api))
        now.daemon_incarnation = "another"
        return now

    with cell.control("test", lease_ms=LEASE_MS) as robot, opened(console) as page:
        robot.mark("before")
        page.until(lambda: "mark: before" in page.events)
        monkeypatch.setattr(servocell.Api, "status", of_another_core)
        page.until(lambda: len(looks) > 2)
        robot.mark("after")
        page.until(lambda: "mark: after" in page.events)
        assert page.events.count("mark: before") == 1


def test_rtctl_console_gives_control_back_when_it_is_ended(daemons, cell, tmp_path):
    seen = tmp_path / "seen"
    script = tmp_path / "browser"
    script.write_text(f'#!/bin/sh\necho "$1" > {seen}.new && mv {seen}.new {seen}\n')
    script.chmod(0o700)
    env = {"BROWSER": str(script), "HOME": str(tmp_path)}
    with started("console", "--socket", daemons.socket, "--lease-ms", LEASE_MS, env=env) as rtctl:
        console = Console(rtctl.stdout.readline().split()[-1], Settings())
        eventually(seen.exists)
        redirect = Path(seen.read_text().strip().removeprefix("file://"))
        assert console.token not in seen.read_text() and console.url in redirect.read_text()
        assert redirect.stat().st_mode & 0o077 == 0
        with opened(console) as page:
            page.do("take", lambda: page.state["pendant"])
            rtctl.send_signal(signal.SIGTERM)
            assert finished(rtctl)[0] == 0
    assert cell.diagnostics().owner is None and not redirect.exists()
    assert "grant_released" in [event.type for event in cell.events()[-4:]]


def test_rtctl_console_names_a_port_that_is_taken(daemons, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert run(["console", "--socket", str(daemons.socket), "--port", str(port)]) != 0
    assert f"--port {port}: Address already in use" in capsys.readouterr().err


def test_rtctl_up_serves_a_console_that_ends_with_it():
    with short_folder() as folder:
        arguments = "--console", "--config", MACHINE, "--socket", folder / "control.sock"
        with started("up", *arguments, env={"BROWSER": "true", "HOME": str(folder)}) as up:
            line = next(line for line in up.stdout if "console is at" in line)
            with opened(Console(line.split()[-1], Settings())) as page:
                assert page.state["cell"]["simulated"]
            children = Path(f"/proc/{up.pid}/task/{up.pid}/children").read_text().split()
            up.send_signal(signal.SIGINT)
            assert finished(up)[0] == 0
    assert len(children) == 3 and not any(map(state_of, children))
