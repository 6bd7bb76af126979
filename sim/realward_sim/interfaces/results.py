"""What an evaluation or rehearsal found, as plain data that a report can draw."""

from dataclasses import dataclass, field

from realward_hardware.channels import Array
from realward_sim.interfaces.clips import Clip


@dataclass(frozen=True)
class Series:
    """One line, or one set of points, of a plot."""

    label: str
    x: Array
    y: Array
    dashed: bool = False
    marker: str = ""  # a Matplotlib marker, drawn at each point in place of a line
    faint: bool = False  # a backdrop, such as a map
    spread: Array | None = None  # shaded on either side of y


@dataclass(frozen=True)
class Plot:
    """A titled plot of several series on the same axes."""

    title: str
    x_label: str
    y_label: str
    series: list[Series]
    equal_axes: bool = False


@dataclass(frozen=True)
class Evaluation:
    """The metrics of an evaluation or a rehearsal, with its verdicts and its report's content."""

    metrics: dict[str, float]  # a mean or a rate is an `estimates.Estimate`
    plots: list[Plot] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)  # episodes to show, as videos
    failures: list[str] = field(default_factory=list)  # reasons for which a check did not pass
    notes: list[str] = field(default_factory=list)  # how to read the metrics
    files: dict[str, bytes] = field(default_factory=dict)  # more for the output folder, by name
    source: str = "Every figure here comes from simulation."
    # Why the policy does not do its task. Unlike `failures`, these leave the exit status at 0.
    shortfalls: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # notes that are printed too
