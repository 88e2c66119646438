import shutil

import pytest
from playwright.sync_api import sync_playwright

import servocell
from tests.console.rig import MACHINE, console_on, shows, wait_until_free
from tests.daemons import PATIENCE_S
from tests.network import lacking
from tests.remote import remote_cell


@pytest.fixture(scope="module")
def daemons():
    with remote_cell(MACHINE) as running:
        yield running


@pytest.fixture
def cell(daemons):
    """An observer beside the console."""
    with servocell.connect(daemons.socket, timeout=60) as connected:
        yield connected


@pytest.fixture
def console(daemons):
    with console_on(address=daemons.socket) as serving:
        yield serving


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        lacking("the console's tests need the program 'chromium'")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, timeout=PATIENCE_S * 1000)


@pytest.fixture
def visit(browser, cell):
    """Opens pages. Drawing in software is dear, so they get no 3D model unless they ask."""
    context = browser.new_context(viewport={"width": 800, "height": 700}, has_touch=True)
    context.set_default_timeout(PATIENCE_S * 1000 / 4)
    errors = []
    context.on("weberror", lambda error: errors.append(error.error))

    def open_(url, webgl=False, expected="SIMULATION"):
        page = context.new_page()
        if not webgl:
            page.add_init_script(_WITHOUT_WEBGL)
        page.goto(url)
        if expected:
            shows(page, mode=expected, power="O")
        return page

    yield open_
    context.close()
    wait_until_free(cell)
    assert errors == []


@pytest.fixture
def page(console, visit):
    return visit(console.url)


_WITHOUT_WEBGL = """
const real = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind) {
  return kind === "2d" ? real.call(this, kind) : null;
};
"""
