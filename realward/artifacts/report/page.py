"""Puts a report together. The template escapes all text, and the page has no scripts."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import yaml
from matplotlib.figure import Figure

from realward.artifacts.report.numbers import shown, shown_interval
from realward.artifacts.video.film import ENCODER, NO_ENCODER, Format, images_of, to_mp4
from realward.version import __version__
from realward_hardware.tools.console import as_unicode
from realward_sim.interfaces import Clip, Evaluation, Plot
from realward_sim.interfaces.clips import not_drawn

# Every run writes a report, so its videos are small, and share these seconds: each shows its end.
VIDEO_SIZE, VIDEO_RATE, VIDEO_SECONDS = (384, 216), 10, 12.0


def render(title: str, evaluation: Evaluation, config: Mapping[str, Any]) -> str:
    """The report as one HTML page, with its images inside it."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("realward.artifacts.report", ""), autoescape=True
    )
    videos, no_videos = _videos(evaluation.clips)
    intervals = {name: shown_interval(value) for name, value in evaluation.metrics.items()}
    page = templates.get_template("report.html.jinja").render(
        title=title,
        evaluation=evaluation,
        reasons=[*evaluation.failures, *evaluation.shortfalls],
        intervals={name: text for name, text in intervals.items() if text},
        metrics={name: shown(value) for name, value in evaluation.metrics.items()},
        plots=[(plot.title, _data_url("image/png", _to_png(plot))) for plot in evaluation.plots],
        videos=videos,
        config=yaml.safe_dump(
            dict(config), sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
        no_videos=no_videos,
        version=__version__,
    )
    return as_unicode(page)


def _videos(clips: Sequence[Clip]) -> tuple[list[tuple[str, str]], str]:
    """The title and video of each clip that can be drawn, and why any other cannot."""
    if clips and not ENCODER:
        return [], NO_ENCODER
    videos, problem = [], ""
    for clip in clips:
        try:
            videos.append((clip.title, _video(clip, VIDEO_SECONDS / len(clips))))
        except Exception as error:  # a plugin's scene can raise anything
            problem = not_drawn(error)
    return videos, problem


def _video(clip: Clip, seconds: float) -> str:
    form = Format(VIDEO_SIZE, VIDEO_RATE, seconds, quality=24)
    return _data_url("video/mp4", to_mp4(images_of(clip, form), form))


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _to_png(plot: Plot) -> bytes:
    figure = Figure(figsize=(5.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for series in plot.series:
        style = series.marker or ("--" if series.dashed else "-")
        colour = "#c4c9cf" if series.faint else None
        label = as_unicode(series.label).replace("$", r"\$")  # else it is read as a formula
        (line,) = axes.plot(series.x, series.y, style, label=label, linewidth=1.2, color=colour)
        if series.spread is not None:
            low, high = series.y - series.spread, series.y + series.spread
            axes.fill_between(series.x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
    axes.grid(alpha=0.3)
    if plot.equal_axes:
        axes.set_aspect("equal", adjustable="datalim")
    if len(plot.series) > 1 and any(series.label for series in plot.series):
        longest = max(len(series.label) for series in plot.series)
        columns = min(4 if longest < 18 else 2 if longest < 30 else 1, len(plot.series))
        figure.legend(loc="outside upper center", ncols=columns, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()
