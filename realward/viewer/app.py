"""The viewer's loop: it takes the user's actions, steps a player in real time, and draws."""

import time
from typing import NoReturn

import viser

from realward.viewer.canvas import JUMP, Canvas, blended
from realward.viewer.inbox import Inbox
from realward.viewer.live import LiveWorld
from realward.viewer.playback import Playback
from realward.viewer.readouts import Readouts
from realward.viewer.widgets import PlaybackWidgets, WorldWidgets
from realward_sim.interfaces import Frame

FRAME_SECONDS, READOUT_SECONDS = 1 / 40, 0.2
MOST_LAG = 0.25  # s of the wall clock that are made up for. Beyond that, the world just runs slowly
SPEEDS = {f"{speed:g}x": speed for speed in (0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)}


class Viewer:
    """Shows a player on a server's page. Frames between two steps are interpolated."""

    def __init__(self, server: viser.ViserServer, player: LiveWorld | Playback, name: str) -> None:
        self.server, self.player, self._name = server, player, name
        self.paused, self.follows, self.speed = False, True, 1.0
        self._inbox, self._canvas = Inbox(), Canvas(server)
        self._readouts = Readouts(server.gui)
        self._owed = 0.0  # simulated seconds since the latest step
        self._before: Frame | None = None
        self._latest: Frame | None = None
        self._cuts = -1
        self._since_readout, self._played, self._is_stale = 0.0, 0.0, True
        self._pace = 1.0  # simulated seconds for each real one, smoothed
        self._add_transport(server.gui)
        if player.scene:
            self._canvas.show(player.scene)
        self._widgets: WorldWidgets | PlaybackWidgets
        if isinstance(player, LiveWorld):
            self._widgets = WorldWidgets(server, self._inbox, self._canvas, player)
        else:
            self._widgets = PlaybackWidgets(server, self._inbox, player)
        self.tick(0.0)

    def serve(self) -> NoReturn:
        """Keep pace with the wall clock, until Ctrl-C raises KeyboardInterrupt."""
        last = due = time.monotonic()
        while True:
            now = time.monotonic()
            self.tick(now - last, deadline=now + FRAME_SECONDS)
            last, due = now, max(due + FRAME_SECONDS, time.monotonic() - FRAME_SECONDS)
            time.sleep(max(due - time.monotonic(), 0.001))  # viser's thread needs a turn

    def tick(self, seconds: float, deadline: float | None = None) -> None:
        """Send one frame, `seconds` of the wall clock after the last.

        It takes no further step after the monotonic time `deadline`.
        """
        acted, player = self._inbox.run(), self.player
        player.poll()
        self._widgets.follow()
        if acted or player.cuts != self._cuts:
            self._latest, self._is_stale = player.frame(), True
        if self.paused:
            self._before = None
        else:
            self._play(seconds, deadline)
        with self.server.atomic():
            self._draw(seconds)
        self._since_readout += seconds
        if self._since_readout >= READOUT_SECONDS or (self._is_stale and not seconds):
            self._read_out()
        self.server.flush()

    def _play(self, seconds: float, deadline: float | None) -> None:
        player, steps = self.player, 0
        most = player.period + MOST_LAG * self.speed
        self._owed += seconds * self.speed
        self._owed = self._owed if deadline is None else min(self._owed, most)
        while self._owed >= (period := player.period):
            is_late = deadline is not None and time.monotonic() > deadline
            if is_late and steps:
                break
            is_last = self._owed < 2 * period  # so only its two ends need to be posed
            self._before = (player.frame() if steps else self._latest) if is_last else None
            player.step()
            self._owed, self._played, steps = self._owed - period, self._played + period, steps + 1
        if steps:
            self._latest, self._is_stale = player.frame(), True

    def _draw(self, seconds: float) -> None:
        player, canvas, frame = self.player, self._canvas, self._latest
        has_cut, self._cuts = player.cuts != self._cuts, player.cuts
        if not (player.scene and frame):
            return
        if player.scene is not canvas.scene:
            canvas.show(player.scene)
        if has_cut:
            self._before = None
        if self._before:
            share = min(self._owed / player.period, 1.0)
            frame = blended(self._before, frame, share, JUMP * player.scene.view.distance)
        # The scene must not slide under the pointer while it drags a target.
        canvas.follows = self.follows and not self._widgets.is_dragging
        canvas.draw(frame, None if has_cut else seconds * max(self.speed, 1))

    def _read_out(self) -> None:
        player, lines = self.player, {"Showing": self._name}
        if self._since_readout and not self.paused:
            self._pace += 0.2 * (self._played / self._since_readout / self.speed - self._pace)
        if self._latest and self._latest.caption:
            lines["Now"] = self._latest.caption
        lines |= player.status()
        if self._pace < 0.7 and not self.paused and player.period < READOUT_SECONDS * self.speed:
            lines["Behind"] = f"This computer manages about {self._pace * self.speed:.1f}x."
        self._readouts.say(lines)
        if self._is_stale:
            self._widgets.refresh()
            self._readouts.show(player.images())
            self._readouts.plot(player.plots())
        self._since_readout, self._played, self._is_stale = 0.0, 0.0, False

    def _add_transport(self, gui: viser.GuiApi) -> None:
        callback = self._inbox.callback
        self._pause = gui.add_button("Pause")
        self._pause.on_click(callback(lambda _: self._set_paused(not self.paused)))
        gui.add_button("Step").on_click(callback(lambda _: self._step_once()))
        gui.add_button("Reset").on_click(callback(lambda _: self.player.reset()))
        speed = gui.add_dropdown("Speed", list(SPEEDS), initial_value="1x")
        speed.on_update(callback(lambda name: setattr(self, "speed", SPEEDS[name])))
        follow = gui.add_checkbox("Follow the robot", True)
        follow.on_update(callback(lambda ticked: setattr(self, "follows", ticked)))

    def _set_paused(self, paused: bool) -> None:
        self.paused, self._pause.label = paused, "Play" if paused else "Pause"

    def _step_once(self) -> None:
        self._set_paused(True)
        self.player.step()


def set_up_page(server: viser.ViserServer, shadows: bool) -> None:
    """Give the page its look, without viser's links to the internet."""
    server.gui.configure_theme(show_logo=False, show_share_button=False, control_width="medium")
    server.gui.set_panel_label("Realward")
    server.gui.main_panel.dock_right()
    # Two plain lights show slopes better than viser's environment map does, and cost less.
    scene = server.scene
    scene.configure_environment_map(None)
    scene.configure_default_lights(False, cast_shadow=False)
    scene.add_light_hemisphere("/sky", ground_color=(90, 90, 90), intensity=1.5, position=(0, 0, 1))
    scene.add_light_directional(
        "/sun", intensity=1.6, position=(-0.15, -0.4, 1.0), cast_shadow=shadows
    )
