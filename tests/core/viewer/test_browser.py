"""In real Chromium, each family's robot is drawn and moves, and a control changes what it does.

The tests move the viewer on themselves, so nothing depends on how fast the machine is.
"""

import base64
import contextlib
import io
import itertools
import shutil
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

import viewing
from helpers import realward

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [pytest.mark.slow, pytest.mark.alone]

PATIENCE = 120  # s, for any one condition
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--enable-unsafe-swiftshader"),
]
NEXT_PICTURE = """async () => {
    for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
    return document.querySelector("canvas[data-engine]").toDataURL();
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program, args=FLAGS)
        yield chromium
        chromium.close()


class Visit:
    """A viewer, and a page that shows it."""

    def __init__(self, viewer, page):
        self.viewer, self.player, self.page = viewer, viewer.player, page
        self._marks, self._mark = itertools.count(), viewer.server.gui.add_html("")

    def until(self, condition):
        """Let the viewer take the page's actions, with no time passing in its world."""
        ends = time.monotonic() + PATIENCE
        while self.viewer.tick(0.0) or not condition():
            assert time.monotonic() < ends
            self.page.wait_for_timeout(20)

    def play(self, seconds):
        self.viewer.tick(seconds)

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def box(self, label):
        """The first box to type in, in the row of this label."""
        text = self.page.get_by_text(label, exact=True)
        return text.locator("xpath=following::input[not(@type='hidden')]").first

    def hold(self, label, value):
        self.box(label).fill(str(value))
        self.until(lambda: value in self.player.held.values())

    def shows(self, text):
        status = self.page.locator(".realward-status")
        self.until(lambda: text in status.inner_text())

    def picture(self):
        """The 3-D view, once the page has taken in all that was sent."""
        self._mark.content = f"<i id='mark{(number := next(self._marks))}'></i>"
        self.page.wait_for_selector(f"#mark{number}", state="attached")
        data = base64.b64decode(self.page.evaluate(NEXT_PICTURE).partition(",")[2])
        return np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"), int)

    def robot(self, bodies):
        """The pixels that change when the first so many bodies are hidden."""
        nodes = [
            self.viewer.server.scene.get_handle_by_name(f"/world/body{n}") for n in range(bodies)
        ]
        whole = self.picture()
        for node in nodes:
            node.visible = False
        return np.abs(self.picture() - whole).max(axis=2) > 30

    def require_drawn_and_moving(self, seconds, bodies=None):
        bodies = bodies or len(self.player.scene.bodies)
        before = self.robot(bodies)
        self.play(seconds)
        after = self.robot(bodies)
        assert min(before.sum(), after.sum()) > 30 and before.mean() < 0.5
        assert (before ^ after).sum() > 0.1 * before.sum()


@pytest.fixture
def visit(browser):
    with contextlib.ExitStack() as stack:
        requested, errors = [], []

        def opened(*words):
            viewer = stack.enter_context(viewing.opened(*words, "shadows=false"))
            context = browser.new_context(viewport={"width": 1100, "height": 600})
            page = stack.enter_context(context).new_page()
            page.set_default_timeout(1000 * PATIENCE)
            context.on("request", lambda request: requested.append(request.url))
            page.on("websocket", lambda link: requested.append(link.url))
            page.on("pageerror", lambda error: errors.append(error.message))
            page.on("console", lambda m: "Security Policy" in m.text and errors.append(m.text))
            page.goto(f"http://127.0.0.1:{viewer.server.get_port()}/?fixedDpr=0.5")
            page.add_style_tag(content=".mantine-Notifications-root { display: none }")
            visit = Visit(viewer, page)
            visit.shows("Showing")
            return visit

        yield opened
        assert not errors
        assert {urlsplit(url).hostname for url in requested} - {None} == {"127.0.0.1"}


def test_a_quadrotor_flies_to_the_target_that_is_dragged(visit):
    seen = visit("policy=crazyflie", "task.paths.hover_share=1")
    seen.require_drawn_and_moving(3.0)
    red, _, blue, alpha = np.moveaxis(picture := seen.picture(), 2, 0)
    rows, columns = np.nonzero((blue > 200) & (red < 90) & (alpha == 255))  # the arrow along z
    box = seen.page.locator("canvas[data-engine]").bounding_box()
    scale, tip = box["width"] / picture.shape[1], rows.argmin()
    x, y = box["x"] + scale * (columns[tip] + 0.5), box["y"] + scale * (rows[tip] + 3)
    seen.page.mouse.move(x, y)
    seen.page.mouse.down()
    seen.page.mouse.move(x, y + 280, steps=2)
    seen.page.mouse.up()
    seen.until(lambda: any(place[2] < -0.15 for place in seen.player.held.values()))
    seen.play(3.0)
    (target,) = seen.player.held.values()
    assert seen.player.env.state.position[0].tolist() == pytest.approx(target, abs=0.08)


def test_a_legged_robot_walks_as_it_is_told(visit):
    seen = visit("policy=go2", "task.events.pushes=null")
    seen.hold("Forward (m/s)", 0.7)
    seen.hold("Sideways (m/s)", 0.01)
    seen.hold("Yaw rate (rad/s)", 0.6)
    seen.require_drawn_and_moving(2.0)
    assert float(seen.player.env.state.velocity[0, 0]) == pytest.approx(0.7, abs=0.25)
    seen.hold("Forward (m/s)", -0.5)
    seen.play(2.0)
    assert float(seen.player.env.state.velocity[0, 0]) == pytest.approx(-0.5, abs=0.25)
    assert seen.page.locator(".u-legend").get_by_text("yaw_rate").count() == 1


def test_a_car_stops_when_its_user_brakes(visit):
    seen = visit("policy=carl", "task.vehicles=4", "task.routes_per_town=1")
    seen.page.get_by_label("Follow the robot").click()
    seen.until(lambda: not seen.viewer.follows)
    state = seen.player.env.state
    state.speed[:] = 6.0
    seen.require_drawn_and_moving(0.7, bodies=1)
    assert state.speed > 2
    seen.hold("Acceleration (m/s^2)", -8)
    seen.play(2.0)
    assert state.speed == 0 and seen.player.episode == 1


def test_an_arm_obeys_a_typed_sentence_and_shows_any_other_as_text(visit):
    pytest.importorskip("tokenizers")
    seen = visit("policy=so101")
    state, box = seen.player.env.state, seen.box("Text")

    def tell(sentence):
        box.fill(sentence)
        box.press("Enter")
        seen.until(lambda: sentence in seen.player.held.values())

    tell(markup := "<img src=x id=injected> **{1 + 1}**")
    seen.shows(f"Holding still {markup!r} is not a request")
    assert not seen.page.locator("#injected").count()
    start = state.joint_position.clone()
    seen.play(1.0)
    assert (state.joint_position - start).abs().max() < 0.1
    tell("lift the {colour} {shape}")
    seen.require_drawn_and_moving(1.0)
    assert (state.joint_position - start).abs().max() > 0.3
    assert seen.player.status()["Supervisor"] == "active"
    assert seen.page.locator("img[src^='blob:']").count() == len(seen.player.images()) > 0


def test_a_plugins_robot_has_its_own_controls_and_those_of_every_world(visit, monkeypatch):
    viewing.offer_pendulum(monkeypatch)
    seen = visit(*viewing.PENDULUM)
    world = seen.player
    seen.hold("Knob (rad)", 1.0)
    seen.hold("Mass (kg)", 0.062)
    seen.require_drawn_and_moving(4.0)
    assert float(world.env.state.angle) == pytest.approx(1.0, abs=0.03)
    seen.click("-")
    seen.until(lambda: world.env.state.rate < -1.9)

    seen.click("Step")
    seen.until(lambda: seen.viewer.paused)
    seen.play(1.0)
    assert world.steps == pytest.approx(201, abs=1)
    seen.click("Reset")
    seen.shows("Episode 2, at 0.00 s")
    seen.box("World").fill("7")
    seen.until(lambda: world.seed == 7)
    seen.box("Speed").click()
    seen.page.get_by_role("option", name="0.5x").click()
    seen.click("Play")
    seen.until(lambda: not seen.viewer.paused and seen.viewer.speed == 0.5)


def test_a_rehearsals_recording_is_played_and_its_slider_seeks(visit):
    brief = ["mission.episodes=1", "mission.seconds=2", "record=true", "out=walk"]
    realward("rehearse", "policy=go2", *brief)
    seen = visit("log=walk/recording.mcap")
    seen.require_drawn_and_moving(2.1)
    assert np.linalg.norm(seen.player.frame().positions[0, :2]) > 0.1  # by its odometry
    seen.box("Time (s)").fill("0.5")
    seen.shows("Recording 0.50 of")
