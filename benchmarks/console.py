"""What an open console costs the cycle, and how soon the robot follows its buttons.

It needs `chromium`. Headless, that draws the 3D view on the CPU, which is the worst case.
"""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, expect, sync_playwright

import servocell
from benchmarks import usage
from benchmarks.cells import keep_moving, late_figures, lateness_over, records_since, running_cell

ROUNDS = 15
SPELL_S = 4.0
PRESSES = 20


def measure() -> dict[str, float]:
    with running_cell() as (cell, socket), _console(socket) as (url, pid), sync_playwright() as web:
        plain, drawing = (
            web.chromium.launch(executable_path=shutil.which("chromium"), args=[flag])
            for flag in ("--disable-3d-apis", "--enable-unsafe-swiftshader")
        )
        return _interference(cell, url, pid, plain, drawing) | _buttons(cell, url, plain)


def _interference(
    cell: servocell.Cell, url: str, pid: int, plain: Browser, drawing: Browser
) -> dict[str, float]:
    """Spells with a page open take turns with quiet ones, while nine axes move."""
    lateness: dict[str, list[np.ndarray]] = {"baseline": [], "console": [], "console, CPU 3D": []}
    cpu_s = 0.0
    with cell.control("benchmark") as robot:
        keep_moving(robot)
        for _ in range(ROUNDS):
            lateness["baseline"].append(lateness_over(cell, SPELL_S))
            with _page(plain, url):
                cpu_s -= usage.cpu_s(pid)
                lateness["console"].append(lateness_over(cell, SPELL_S))
                cpu_s += usage.cpu_s(pid)
            with _page(drawing, url) as page:
                expect(page.locator("#recentre")).to_be_visible(timeout=60_000)
                lateness["console, CPU 3D"].append(lateness_over(cell, SPELL_S))
    share = 100 * cpu_s / (ROUNDS * SPELL_S)
    return late_figures(cell, lateness) | {"rtctl console with a page open, % of a CPU": share}


def _buttons(cell: servocell.Cell, url: str, browser: Browser) -> dict[str, float]:
    """From just before the mouse event is sent to the first cycle that shows its effect."""
    starts_ms, stops_ms = [], []
    began = time.perf_counter()
    with _page(browser, url) as page:
        opening_s = time.perf_counter() - began
        page.click("#control")
        page.click("#switch")
        for press in range(PRESSES):
            expect(
                button := page.get_by_label(f"J1 {('plus', 'minus')[press % 2]}")
            ).to_be_enabled()
            expect(page.locator("#switch")).to_be_enabled()
            button.hover()
            after, down_ns = cell.telemetry_cursor(), time.monotonic_ns()
            page.mouse.down()
            time.sleep(0.3)
            up_ns = time.monotonic_ns()
            page.mouse.up()
            time.sleep(0.2)
            records = records_since(cell, after)
            for effect, since_ns, found in (
                ("jog_has_input", down_ns, starts_ms),
                ("jog_ramping", up_ns, stops_ms),
            ):
                found.append((int(records["t_ns"][records[effect] != 0][0]) - since_ns) / 1e6)
    return {
        "opening a page until the scope runs, s": opening_s,
        "press to jog, ms, p50": float(np.median(starts_ms)),
        "release to stop ramp, ms, p50": float(np.median(stops_ms)),
        "release to stop ramp, ms, worst (target < 200)": max(stops_ms),
    }


@contextmanager
def _console(socket: Path) -> Iterator[tuple[str, int]]:
    command = [sys.executable, "-m", "servocell.cli.main", "console", "--no-browser", "--json"]
    with subprocess.Popen([*command, "--socket", socket], stdout=subprocess.PIPE) as console:
        try:
            yield json.loads(console.stdout.readline())["url"], console.pid
        finally:
            console.terminate()


@contextmanager
def _page(browser: Browser, url: str) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.goto(url)
        expect(page.locator("#figures")).to_contain_text("µs", timeout=60_000)
        yield page
