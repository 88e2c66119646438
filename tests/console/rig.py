"""A console on a simulated cell, and an operator's ways with its page."""

from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from playwright.sync_api import expect

import servocell
from servocell.console.server import serve
from servocell.console.settings import Settings
from servocell.contract.codes import MotionMode
from tests.daemons import PATIENCE_S, eventually

MACHINE = Path(__file__).with_name("machine.toml")
LIFETIME_S = 2.0
LEASE_MS = 10_000

expect.set_options(timeout=PATIENCE_S * 1000 / 4)


class Console(NamedTuple):
    url: str
    settings: Settings

    @property
    def port(self):
        return urlsplit(self.url).port

    @property
    def token(self):
        return urlsplit(self.url).fragment

    def through(self, proxy):
        return self.url.replace(f":{self.port}/", f":{proxy.port}/")


@contextmanager
def console_on(**access):
    """Its times are such that no stall of the host ends anything."""
    settings = Settings(LIFETIME_S, 600, LEASE_MS, command_age_s=60, silence_s=60)
    with servocell.connect(**access, timeout=60) as cell, serve(cell, settings) as serving:
        yield Console(serving.url, settings)


def shows(page, **texts):
    for name, text in texts.items():
        expect(page.locator(f"#{name}")).to_contain_text(text)


def take_control(page):
    page.get_by_role("button", name="Take control", exact=False).first.click()
    shows(page, owner="This page")


def power_on(page):
    take_control(page)
    if "Homed" not in page.inner_text("#home"):
        page.click("#home")
    page.click("#switch")
    expect(page.get_by_label("turn plus")).to_be_enabled()


def open_tab(page, name):
    page.locator("#tabs").get_by_role("button", name=name).click()


def press(page, label):
    """The mouse goes down on a button, and stays down."""
    expect(button := page.get_by_label(label)).to_be_enabled()
    button.hover()
    page.mouse.down()


def wait_until_moving(cell, axis=0):
    start = cell.position[axis]
    eventually(lambda: abs(cell.position[axis] - start) > 0.002)


def wait_until_idle(cell):
    eventually(lambda: cell.status().motion.mode == MotionMode.IDLE)


def wait_until_free(cell):
    eventually(lambda: cell.diagnostics().owner is None)
