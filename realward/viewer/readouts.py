"""The parts of the page that only show: lines of text, camera images and plots."""

import html
import math
from collections.abc import Mapping

import numpy as np
import viser
from viser import uplot

from realward.viewer.player import WINDOW_SECONDS, History
from realward_hardware.channels import Array

MOST_POINTS = 250  # of a curve
IMAGE_PIXELS = 192  # a smaller image is enlarged, so that the browser does not blur its pixels
_PALETTE = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#555555"),
    *("#bcbd22", "#17becf"),
)
_MODE_COLOURS = {"passive": "#999999", "ramp": "#e0a800", "active": "#2ca02c"}


def table(lines: Mapping[str, str]) -> str:
    """Return lines of plain text as HTML in which no character of theirs has a meaning."""
    rows = "".join(
        f"<div><b>{html.escape(heading)}</b> {html.escape(text)}</div>"
        for heading, text in lines.items()
    )
    style = "font-size: 0.8em; padding: 0 1em 0.5em; overflow-wrap: anywhere"
    return f'<div class="realward-status" style="{style}">{rows}</div>'


def picture(image: Array) -> Array:
    """Return an image channel as RGB. One with layers on its first axis gets a colour for each."""
    if image.shape[2] in (1, 3):
        shown = np.broadcast_to(image, (*image.shape[:2], 3))
    else:
        shown = np.zeros((*image.shape[1:], 3), np.uint8)
        for index, layer in enumerate(image):
            colour = np.frombuffer(bytes.fromhex(_PALETTE[index % len(_PALETTE)][1:]), np.uint8)
            shown[layer > 0] = colour * (0.5 + layer[layer > 0, None] / 510)
    factor = math.ceil(IMAGE_PIXELS / shown.shape[1])
    return shown.repeat(factor, axis=0).repeat(factor, axis=1)


class Readouts:
    """A panel of its own, which the user can move or fold."""

    def __init__(self, gui: viser.GuiApi) -> None:
        self._gui, panel = gui, gui.add_panel()
        self._tab = panel.add_tab("Live")
        panel.dock_left()
        panel.set_width(290)
        with self._tab:
            self._status = gui.add_html("")
        self._images: dict[str, tuple[viser.GuiImageHandle, Array]] = {}
        self._plots: dict[tuple[str, ...], viser.GuiUplotHandle] = {}

    def say(self, lines: Mapping[str, str]) -> None:
        """Show these lines of plain text, by heading."""
        self._status.content = table(lines)

    def show(self, images: Mapping[str, Array]) -> None:
        """Show each of these image channels."""
        for name, image in images.items():
            if name not in self._images:
                with self._tab:
                    handle = self._gui.add_image(picture(image), label=name, format="jpeg")
            else:
                handle, shown = self._images[name]
                if not np.array_equal(image, shown):
                    handle.image = picture(image)
            self._images[name] = handle, image.copy()

    def plot(self, plots: Mapping[str, History]) -> None:
        """Show these plots, by title. Curves of booleans are drawn as bands."""
        keys = {(title, *history.curves): history for title, history in plots.items()}
        for key in self._plots.keys() - keys.keys():
            self._plots.pop(key).remove()
        for key, history in keys.items():
            if not len(history.times):
                continue
            data = _thinned(history)
            if key in self._plots:
                self._plots[key].data = data
            else:
                with self._tab:
                    self._plots[key] = self._add_plot(key[0], history, data)

    def _add_plot(
        self, title: str, history: History, data: tuple[Array, ...]
    ) -> viser.GuiUplotHandle:
        bands = all(curve.dtype == bool for curve in history.curves.values())
        series = [uplot.Series(label="time (s)")]
        for index, name in enumerate(history.curves):
            colour = (
                _MODE_COLOURS.get(name, "#d62728") if bands else _PALETTE[index % len(_PALETTE)]
            )
            series.append(uplot.Series(label=name, stroke=colour, points={"show": False}))
            if bands:
                series[-1].update({"fill": colour, "width": 0})
            elif index >= len(_PALETTE):
                series[-1]["dash"] = (4, 3)
        return self._gui.add_uplot(
            data,
            tuple(series),
            title=title,
            scales={"x": uplot.Scale(time=False), **({"y": {"range": (0, 1)}} if bands else {})},
            axes=(uplot.Axis(size=36), uplot.Axis(show=not bands)),
            legend=uplot.Legend(live=False),
            height=68 if bands else 190,
        )


def _thinned(history: History) -> tuple[Array, ...]:
    """Means over spans of time that stay in place, so that a scrolling curve does not flicker."""
    spans = np.floor(history.times * (MOST_POINTS / WINDOW_SECONDS) + 1e-6)
    _, first, counts = np.unique(spans, return_index=True, return_counts=True)
    columns = np.array([history.times, *history.curves.values()], np.float64)
    columns[~np.isfinite(columns)] = 0.0
    return tuple(np.add.reduceat(columns, first, axis=1) / counts)
