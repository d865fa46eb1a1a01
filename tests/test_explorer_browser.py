"""The explorer's server, and its pages in headless Chromium."""

import http.client
import shutil
from urllib.parse import urlsplit

import psutil
import pytest
from helpers import SHORT_RUN, run_short_sweep
from playwright.sync_api import expect, sync_playwright

import fastlex

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
# Returns the position in the window of a marker, given the text of its tooltip.
LOCATE_MARKER = """label => {
    for (const view of Bokeh.index.query(view => view.model.type == "Figure")) {
        const data = view.model.renderers[0].data_source.data, index = data.label.indexOf(label);
        const {x, y} = view.el.getBoundingClientRect(), {x_scale, y_scale} = view.frame;
        if (index >= 0 && view.is_idle)
            return [x + x_scale.compute(data.x[index]), y + y_scale.compute(data.value[index])];
    }
}"""
TIMEOUT_MILLISECONDS = 120_000
expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """A page that must have no script error, and request nothing but 127.0.0.1."""
    urls, errors = [], []
    with browser.new_page(viewport={"width": 1200, "height": 800}) as page:
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        page.on("websocket", lambda websocket: urls.append(websocket.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert {urlsplit(url).hostname for url in urls} - {None} == {"127.0.0.1"}
    assert not errors


def enter_text(locator, text):
    locator.fill(text)
    locator.press("Enter")


def test_a_preset_responds_to_its_controls(page):
    options = {"seeds": 8, "measures": "coherence", **SHORT_RUN}
    with fastlex.explore("concepts-1999", browser=False, **options) as server:
        page.goto(server.url)
        expect(page.locator(".status")).to_contain_text("All 16 runs are done.")
        expect(page.locator(".bk-Figure").first).to_be_visible()
        page.get_by_role("button", name="Pin this setting").click()
        expect(page.locator(".legend")).to_contain_text("Pin 1: the initial values")
        page.locator(".parameter-duration-slider .noUi-handle").press("ArrowLeft")
        expect(page.locator(".legend")).to_contain_text("Current: duration=9")
        expected = fastlex.summary(run_short_sweep(seeds=8, duration=9), measure="coherence")
        row = page.get_by_role("row", name="Current (8 runs)")
        expect(row).to_contain_text(f"{expected.value.item():.3f}")

        enter_text(page.locator(".parameter-visibility input"), "<b>2</b>")
        error = page.locator(".error-message").first
        expect(error).to_contain_text("visibility must be a number, not '<b>2</b>'.")
        enter_text(page.locator(".parameter-visibility input"), "")
        expect(error).to_be_hidden()
        expect(page.locator(".parameter-visibility input")).to_have_value("0.9")
        enter_text(page.locator(".assignment input"), "noise@300=0.25")
        expect(page.locator(".command").first).to_contain_text("--set noise@300=0.25")

        page.get_by_text("One run").click()
        expect(page.get_by_alt_text("The world and the lexicon")).to_be_visible()
        page.get_by_role("button", name="Next step").click()
        expect(page.get_by_text("--during 301:302")).to_contain_text("--set duration=9")


def test_a_click_on_a_point_and_a_run_replays_it(page):
    run_short_sweep("grid.h5", seeds=4, vary={"duration": [5, 20]}, measures="success").close()
    with fastlex.explore("grid.h5", browser=False) as server:
        page.goto(server.url)
        expect(page.get_by_alt_text("The plot of the result file")).to_be_visible()
        page.get_by_text("Replay a run").click()
        expect(page.get_by_text("--seed 0")).to_be_visible()
        for label, text in {
            "point 1: duration=20": "Click a run of duration=20",
            "seed 2": "--at duration=20 --seed 2",
        }.items():
            page.mouse.click(*page.wait_for_function(LOCATE_MARKER, arg=label).json_value())
            expect(page.get_by_text(text)).to_be_visible()


def test_the_server_accepts_only_its_own_page():
    def get_status(path, **headers):
        connection = http.client.HTTPConnection(url.hostname, url.port)
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        assert response.status == 101 or url.path not in f"{response.headers}{response.read()}"
        connection.close()
        return response.status

    def list_addresses():
        connections = psutil.Process().net_connections()
        return [
            c.laddr.ip for c in connections if c.status == "LISTEN" and c.laddr.port == url.port
        ]

    with fastlex.explore("lexicon-1998", browser=False) as server:
        url = urlsplit(server.url)
        assert list_addresses() == ["127.0.0.1"]
        assert f'<iframe src="{server.url}"' in server._repr_html_()
        assert [get_status(path) for path in ("/", "/ws", "/autoload.js")] == [404] * 3
        handshake = {"Connection": "Upgrade", "Upgrade": "websocket"}
        handshake |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "a" * 22 + "=="}
        origins = f"http://{url.netloc}", "http://example.invalid", "http://127.0.0.1:1"
        statuses = [get_status(f"{url.path}ws", Origin=origin, **handshake) for origin in origins]
        assert statuses == [101, 403, 403]
    assert list_addresses() == []
