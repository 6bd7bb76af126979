"""The widgets that are particular to a live world, and to a recording."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import viser

from realward.viewer.canvas import ROOT, Canvas
from realward.viewer.inbox import Inbox
from realward.viewer.live import LiveWorld, drives
from realward.viewer.playback import Playback
from realward_sim.interfaces.controls import Hook, Point, Push, Slider, Text, Trigger


class WorldWidgets:
    """A widget for each of a world's controls. One that the user does not hold shows its value."""

    def __init__(
        self, server: viser.ViserServer, inbox: Inbox, canvas: Canvas, world: LiveWorld
    ) -> None:
        self._server, self._inbox, self._canvas, self._world = server, inbox, canvas, world
        self.is_dragging = False
        self._hooks: Sequence[Hook] = ()
        self._added: list[Any] = []
        self._mirrors: dict[Hook, Callable[[Any], None]] = {}
        self._points: dict[Hook, viser.TransformControlsHandle] = {}
        self._seed = server.gui.add_number(
            "World", world.seed, min=0, step=1, hint="Each number gives another random world."
        )
        if world.watch:
            again = server.gui.add_button("Rearm the supervisor")
            again.on_click(inbox.callback(lambda _: world.watch.restart() if world.watch else None))

    def follow(self) -> None:
        """Keep up with the world on this frame."""
        world = self._world
        if (seed := max(int(self._seed.value), 0)) != world.seed:
            world.open(seed)
        if self._hooks is not world.hooks:
            self._build()
        for hook, handle in self._points.items():
            if hook not in world.held and not self.is_dragging and hook.read:
                handle.position = hook.read()

    def refresh(self) -> None:
        """Show the present values on the sliders."""
        for hook, show in self._mirrors.items():
            if hook not in self._world.held and hook.read:
                show(hook.read())

    def _build(self) -> None:
        gui, world = self._server.gui, self._world
        for each in self._added:
            each.remove()
        self._hooks, self._added, self._mirrors, self._points = world.hooks, [], {}, {}
        sudden = [hook for hook in world.hooks if isinstance(hook.control, Push | Trigger)]
        commanding = [hook for hook in world.hooks if drives(hook.control)]
        others = [hook for hook in world.hooks if hook not in sudden + commanding]
        for title, hooks, undo in (
            ("Drive", commanding, "Let go"),
            ("Disturb", sudden, None),
            ("Change", others, "Put back"),
        ):
            if not hooks:
                continue
            self._added.append(folder := gui.add_folder(title))
            with folder:
                for hook in hooks:
                    self._add(hook)
                if undo:
                    release = functools.partial(self._release, hooks is commanding)
                    gui.add_button(undo).on_click(self._inbox.callback(release))

    def _release(self, commanding: bool, _: object) -> None:
        self._world.release(commanding)

    def _change(self, hook: Hook, value: Any) -> None:
        if hook in self._world.hooks:  # else it is of the world before
            self._world.change(hook, value)

    def _add(self, hook: Hook) -> None:
        gui, control = self._server.gui, hook.control
        label = _label(control.name, getattr(control, "unit", ""))
        change = functools.partial(self._change, hook)
        match control:
            case Slider():
                self._add_slider(hook, control, label)
            case Point():
                self._add_point(hook, label)
            case Push():
                self._add_push(hook, control)
            case Trigger():
                options = {_label(option): option for option in control.options}
                buttons = gui.add_button_group(label, list(options))
                buttons.on_click(self._inbox.callback(change, lambda e: options[e.target.value]))
            case Text():
                with gui.add_form(label) as form:
                    text = gui.add_text("Text", "", hint=control.hint or None)
                    send = gui.add_button("Send")
                submit = self._inbox.callback(change, lambda _: text.value)
                form.on_submit(submit)
                send.on_click(submit)

    def _add_slider(self, hook: Hook, slider: Slider, label: str) -> None:
        if not slider.low < slider.high:
            return
        step = 10.0 ** math.floor(math.log10((slider.high - slider.low) / 50))
        low, high = (round(step * round(end / step), 12) for end in (slider.low, slider.high))

        def rounded(value: float) -> float:
            return round(step * round(float(np.nan_to_num(value).clip(low, high)) / step), 12)

        handle = self._server.gui.add_slider(label, float(low), float(high), step, float(low))
        # A number that is typed into the slider's box arrives unchecked.
        handle.on_update(self._inbox.callback(lambda value: self._change(hook, rounded(value))))
        self._mirrors[hook] = lambda value: setattr(handle, "value", rounded(value))

    def _add_point(self, hook: Hook, label: str) -> None:
        scene = self._canvas.scene
        handle = self._points[hook] = self._server.scene.add_transform_controls(
            f"{ROOT}/point{len(self._points)}",
            scale=(scene.view.distance if scene else 2.0) / 3,
            disable_sliders=True,
            disable_rotations=True,
        )
        self._added.append(handle)
        boxes: Any = self._server.gui.add_vector3(
            f"{label} (m)", (0.0, 0.0, 0.0), step=0.05, hint="Or drag its arrows in the scene."
        )

        def move(place: Sequence[float]) -> None:
            if hook in self._points and np.isfinite(place).all():
                self._change(hook, place)
                handle.position = np.array(place)

        def drag(event: tuple[str, list[float]]) -> None:
            self.is_dragging = event[0] != "end"
            if hook in self._points:
                self._change(hook, event[1])
                show(event[1])

        def show(place: Sequence[float]) -> None:
            boxes.value = np.round(place, 2)

        boxes.on_update(self._inbox.callback(move))
        handle.on_update(
            self._inbox.callback(drag, lambda e: (e.phase, e.target.position.tolist()))
        )
        self._mirrors[hook] = show

    def _add_push(self, hook: Hook, push: Push) -> None:
        gui, most = self._server.gui, 3.0 * push.size
        label = _label(f"push {push.name}", push.unit)
        size = gui.add_slider(label, 0.0, most, push.size / 10, float(push.size))
        ways = {
            name: sign * row
            for names, row in zip(push.axes, np.eye(len(push.axes)), strict=True)
            for name, sign in zip(names, (1, -1), strict=True)
        }

        def apply(way: str) -> None:
            self._change(hook, (ways[way] * np.nan_to_num(size.value).clip(0, most)).tolist())

        gui.add_button_group("Direction", list(ways)).on_click(self._inbox.callback(apply))


class PlaybackWidgets:
    """A time slider, and the choice of the channel to plot."""

    is_dragging = False

    def __init__(self, server: viser.ViserServer, inbox: Inbox, playback: Playback) -> None:
        self._playback, end = playback, round(float(playback.times[-1]) + 0.005, 2)
        self._time: Any = server.gui.add_slider("Time (s)", 0.0, max(end, 0.01), 0.01, 0.0)
        self._time.on_update(inbox.callback(playback.seek))
        if playback.plottable:
            choice = server.gui.add_dropdown("Plot", playback.plottable)
            choice.on_update(inbox.callback(functools.partial(setattr, playback, "plotted")))

    def follow(self) -> None:
        """Do nothing, since nothing of a recording is dragged."""

    def refresh(self) -> None:
        """Move the slider to the present time."""
        self._time.value = round(self._playback.seconds, 2)


def _label(name: str, unit: str = "") -> str:
    words = name.replace("_", " ")
    return f"{words[:1].upper()}{words[1:]}" + (f" ({unit})" if unit else "")
