"""The page in real Chromium, used as an operator would."""

import math
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect
from support.console import chromium, console_on
from support.core import command, write, write_bench, write_sweep
from support.net import eventually

from hil import load_bench, open_run, record
from hil.sim.serve import emulated

expect.set_options(timeout=90_000)
PIXEL = """([id, x, y]) => {
  const canvas = document.querySelector(id);
  return [...canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data];
}"""
CUT_OFF = """[...document.querySelectorAll("span, button, .name, .detail")]
  .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.textContent)"""


@pytest.fixture(scope="module")
def browser(require):
    require(shutil.which("chromium"), "chromium is not on PATH")
    with chromium() as opened:
        yield opened


@contextmanager
def page_of(browser, console, **options):
    """Fails if the page hits an error, or asks for anything from elsewhere."""
    errors, asked = [], []
    with browser.new_context(viewport={"width": 1366, "height": 768}, **options) as context:
        context.set_default_timeout(90_000)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: asked.append(request.url))
        page = context.new_page()
        page.goto(console.url)
        yield page
    assert errors == []
    assert [url for url in asked if not url.startswith((console.base, "data:", "blob:"))] == []


def test_a_campaign_from_start_to_report(browser, tmp_path):
    bench = write_bench(tmp_path, "real_time = true")
    write_sweep(tmp_path, 'random = 9999\nprompts = "<img src=x> Close the door."')
    write(tmp_path / "typo.toml", "[sweep]\nrandon = 3")
    with ExitStack() as cleanup:
        console = cleanup.enter_context(console_on(bench))
        cleanup.callback(console.post, "stop")  # a run would outlive a failed test
        page = cleanup.enter_context(page_of(browser, console))
        page.select_option("#campaign", "typo.toml")
        page.click("#start")
        expect(page.locator("#banner")).to_contain_text('Did you mean "random"?')
        page.select_option("#campaign", "sweep.toml")
        page.click("#start")
        expect(page.locator("#figures")).to_contain_text("left")
        expect(page.locator("#events")).to_contain_text("<img src=x> Close the door.")
        expect(page.locator("#devices")).to_contain_text("Keysight")
        expect(page.locator("#trace-note")).to_contain_text("dB")
        page.click("#pause")
        expect(page.locator("#rf")).to_have_text("RF off")
        for width, height in ((1366, 768), (1180, 820), (768, 1024), (390, 700)):
            page.set_viewport_size({"width": width, "height": height})
            page.locator("#folder").scroll_into_view_if_needed()
            expect(page.locator("#rf-off")).to_be_in_viewport(ratio=1)
            expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.evaluate(CUT_OFF) == []
        page.click("#continue")
        expect(page.locator("#rf")).to_have_text("RF on")
        page.click("#stop")
        expect(page.locator("#phase")).to_have_text("Stopped")
        with page.expect_popup() as report:
            page.get_by_role("link", name="Report").click()
        expect(report.value.locator(".js-plotly-plot .main-svg").first).to_be_visible()
        report.value.set_viewport_size({"width": 390, "height": 700})
        expect(report.value.get_by_text("hil resume")).to_be_in_viewport()
        eventually(lambda: report.value.evaluate("document.documentElement.scrollWidth") == 390)
        assert report.value.locator(".gtitle").count() == 0  # a title inside a plot cannot wrap
        report.value.close()
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("#events")).to_contain_text("resumed")
        page.click("#stop")
        expect(page.locator("#phase")).to_have_text("Stopped")


def test_a_pattern_by_hand_and_a_run_that_outlives_browser_and_console(browser, tmp_path):
    with ExitStack() as cleanup:
        served = cleanup.enter_context(emulated(write_bench(tmp_path, name="world.txt")))
        bench, world = write(tmp_path / "bench.toml", served.bench_text), served.simulation.world
        with console_on(bench) as console, page_of(browser, console) as page:
            page.click("#check")
            expect(page.locator("#devices")).to_contain_text("N52")
            page.fill("#pattern-text", "0x" + "F" * 4 + "0" * 59 + "1")
            page.click("#hold")
            expect(page.locator("#toast")).to_contain_text("is set")
            typed = np.zeros((16, 16), int)
            typed[0] = typed[-1, -1] = 1
            np.testing.assert_equal(world.pattern(math.inf), typed)
            assert world.rf_dbm.at(math.inf) is None

            page.click("#surface")
            expect(page.locator("#surface-note")).to_contain_text("draft")
            page.click("#measure")
            expect(page.locator("#phase")).to_have_text("Finished")
            expect(page.locator("#trace-note")).to_contain_text("dB")
            expect(page.locator("#rf")).to_have_text("RF off")
            with open_run(next(tmp_path.glob("by-hand-*.h5"))) as run:
                assert (run.states[0] != typed).sum() == 1

            sweep = write_sweep(tmp_path, 'random = 40\nprompts = "Ready?"')
            arguments = command("run", sweep, "--bench", bench, "--out", tmp_path / "run.h5")
            run = cleanup.enter_context(subprocess.Popen(arguments, stdin=subprocess.PIPE))
            cleanup.callback(run.kill)
            expect(page.locator("#banner")).to_have_text("Ready? Then press Continue.")
        run.communicate(b"\n")
    with open_run(tmp_path / "run.h5") as finished:
        assert (finished.status, len(finished)) == ("finished", 40)


def test_tracks_are_drawn_on_the_frame_and_a_click_steers(browser, tmp_path):
    image = np.zeros((360, 640, 3), np.uint8)
    image[..., 2] = 200
    decision = {
        "frame": 0,
        "time_s": 0.0,
        "latency_s": 0.012,
        "probes": 2,
        "cameras": [],
        "tracks": [{"camera": 0, "id": 5, "box": [0.5, 0.75, 0.2, 0.5]}],
        "users": [{"state": "steered", "camera": 0, "track": 5, "beam": 17, "power_db": -40.0}],
    }
    path = write_bench(tmp_path)
    with load_bench(path) as bench, record(bench, tmp_path / "run.h5") as session:
        session.publish("beam.decision", decision)
        session.publish("beam.frame.0", {"camera": 0, "decision": decision}, {"image": image})
        with console_on(path) as console, page_of(browser, console) as page:
            expect(page.locator("#camera-note")).to_contain_text("steered by hand")
            expect(page.locator("#latency-note")).to_contain_text("12.0 ms")
            eventually(lambda: page.evaluate(PIXEL, ["#cameras canvas", 0.5, 0.3])[0] > 190)
            assert page.evaluate(PIXEL, ["#cameras canvas", 0.55, 0.5])[1] > 200  # the box's top
            canvas = page.locator("#cameras canvas")
            box = canvas.bounding_box()
            canvas.click(position={"x": box["width"] / 4, "y": box["height"] / 2})
            click = session.control.requests.get(timeout=60)["steer"]
            assert (click["cx"], click["cy"]) == pytest.approx((0.25, 0.5), abs=0.02)
            canvas.click(position={"x": box["width"] / 2, "y": box["height"] * 0.7})
            assert session.control.requests.get(timeout=60)["steer"]["track"] == 5
            page.click("#release")
            assert session.control.requests.get(timeout=60) == {"steer": None}
            session.publish("run.end", {"status": "finished", "cause": "", "points": 0})
            expect(page.locator("#camera-note")).to_contain_text("not live")
            expect(page.locator("#release")).to_be_hidden()


def test_a_shape_grows_into_what_was_inferred_and_curves_have_names(browser, tmp_path):
    region, solid = {"roi_size": [1, 1, 1]}, np.ones((3, 3, 3), bool)
    so_far = {"points": 9, "view": 2, "views": 4}
    path = write_bench(tmp_path)
    with (
        load_bench(path) as bench,
        record(bench, tmp_path / "run.h5") as session,
        console_on(path) as console,
        page_of(browser, console) as page,
    ):

        def middle():
            return page.evaluate(PIXEL, ["#shape", 0.52, 0.55])

        session.publish("sense.preview", region | so_far, {"strength": 1.0 * solid})
        expect(page.locator("#shape-note")).to_contain_text("view 2 of 4")
        eventually(lambda: middle()[2] > middle()[0] + 50)
        counts = {"visible_voxels": 0, "complete_voxels": 27}
        arrays = {"visible": ~solid, "complete": solid, "strength": 0.0 * solid}
        session.publish("sense.result", region | counts, arrays)
        expect(page.locator("#shape-note")).to_contain_text("27 in the whole shape")
        assert middle()[0] > middle()[2] + 50
        beams = {"names": ["-20°", "<b>"], "axis": "azimuth", "unit": "deg"}
        cuts = {"angles_deg": np.arange(3.0), "levels_db": np.eye(2, 3)}
        session.publish("characterise.patterns", beams, cuts)
        expect(page.locator("#curves-key span")).to_have_text(beams["names"])


ROOM = """
surface = [
  { name = "front", profile = "open-source-ris" },
  { name = "wall", profile = "open-source-ris", position = [3, 0, 2], facing = [-1, 0, 0] },
]
receiver = [
  { name = "vna", profile = "keysight-pna", frequency = "5.53 GHz", position = [0, 0, 3] },
  { name = "phone", profile = "command", unit = "dBm", position = [1.5, 0.3, 2.5] },
]
positioner = { name = "azimuth" }
geometry.tx = [2, -0.3, 2.4]
simulation = {}
"""


def test_a_job_shows_its_own_surface_and_reading_and_then_what_it_found(browser, tmp_path):
    search = 'surface = "wall"\nreadings = ["phone"]\nfrequency = "5.53 GHz"\nbudget = 30'
    write(tmp_path / "search.toml", f'[optimise]\nmethod = "columns"\n{search}')
    with console_on(write(tmp_path / "b.toml", ROOM)) as console, page_of(browser, console) as page:
        expect(page.locator("#campaign")).to_have_value("search.toml")
        page.click("#start")
        expect(page.locator("#banner")).to_contain_text("(phone) was maximised")
        expect(page.locator("[aria-pressed=true]")).to_have_text(["wall", "phone"])
        expect(page.locator("#readings dt")).to_have_text(["vna", "phone", "azimuth"])
        with open_run(next(tmp_path.glob("*.h5"))) as run:
            last_dbm = f"{run.reading_phone[-1]:.1f} dBm"
        expect(page.locator("#banner")).to_contain_text(last_dbm)
        expect(page.locator("#power-note")).to_contain_text(last_dbm.replace("-", "−"))


def test_a_reload_shows_the_bench_as_it_is(browser, tmp_path, monkeypatch):
    monkeypatch.setattr("hil.ui.console.rf_off.PATIENCE_S", 0)
    bench = write_bench(tmp_path)
    with emulated(bench) as served, console_on(bench) as console, page_of(browser, console) as page:
        lamp, banner = page.locator("#rf"), page.locator("#banner")
        green = page.locator("#devices [data-tone=good]")
        page.click("#check")
        expect(green).to_have_count(2)
        write(bench, real := served.bench_text.replace("[receiver]", "[receiver]\ntimeout = 0.5"))
        page.reload()
        expect(page.locator("#devices")).to_contain_text("not checked")
        expect(lamp).to_have_text("RF unknown")
        expect(green).to_have_count(0)

        served.simulation.faults.rates["drop"] = 1.0
        with page.expect_response("**/api/rf-off*"):
            page.click("#rf-off")
        write(bench, f"{real}half an edit [")
        page.reload()
        expect(banner).to_contain_text("not valid TOML")
        expect(banner).to_contain_text("RF MAY STILL BE ON")
        served.simulation.faults.rates["drop"] = 0.0
        write(bench, real)
        page.click("#check")
        expect(lamp).to_have_text("RF off")
        expect(banner).to_be_hidden()


def test_a_draft_outlasts_mistakes_failures_and_a_reload(browser, tmp_path):
    absent = f'[surface]\nprofile = "open-source-ris"\nport = "{tmp_path / "absent"}"'
    write_sweep(tmp_path, "random = 1")
    write(tmp_path / "a.toml", "[sweep]")
    with (
        console_on(write(tmp_path / "bench.toml", absent)) as console,
        page_of(browser, console, has_touch=True) as page,
    ):
        text, note = page.locator("#pattern-text"), page.locator("#surface-note")
        expect(text).to_be_visible()
        page.set_viewport_size({"width": 390, "height": 700})
        box = page.locator("#surface").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        finger = page.context.new_cdp_session(page)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 6, "touchEnd"]):
            points = [{"x": x, "y": y - 12 * step}] * (kind != "touchEnd")
            finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        eventually(lambda: page.evaluate("document.querySelector('.body').scrollTop"))
        expect(note).not_to_contain_text("draft")

        page.set_viewport_size({"width": 1280, "height": 800})
        box = page.locator("#surface").bounding_box()
        page.mouse.move(box["x"] + 1, box["y"] + 3)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 1, box["y"] + 3)  # in one jump
        page.mouse.up()
        expect(text).to_have_value(top_row := "0xFFFF" + "0" * 60)
        page.click("#measure")
        expect(page.locator("#phase")).to_have_text("Failed")
        page.select_option("#campaign", "sweep.toml")
        page.reload()
        expect(text).to_have_value(top_row)
        expect(page.locator("#campaign")).to_have_value("sweep.toml")

        page.fill("#pattern-text", "0x12")
        for _ in range(2):
            with page.expect_response("**/api/hold*") as reply:
                page.click("#hold")
            assert "64" in reply.value.json()["error"]
            expect(text).to_have_value("0x12")
