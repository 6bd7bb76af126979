"""What an evaluation or rehearsal found, as plain data that a report can draw."""

from dataclasses import dataclass, field

from realward_hardware.channels import Array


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
class Animation:
    """A wire-frame scene in world coordinates (m)."""

    title: str
    frame_seconds: float
    segments: Array  # (frames, segments, 2 ends, 3)
    colours: list[str]  # one CSS colour per segment
    focus: Array  # (frames, 3): where the camera looks
    view_width: float  # m across the image
    scenery: list[Array] = field(default_factory=list)  # fixed polylines, each (points, 3)
    captions: list[str] = field(default_factory=list)  # none, or one per frame
    from_above: bool = False  # straight down, with y up
    speed: float = 1.0  # simulated seconds per second of film


@dataclass(frozen=True)
class Evaluation:
    """The metrics of an evaluation or a rehearsal, with its verdicts and its report's content."""

    metrics: dict[str, float]  # a mean or a rate is an `estimates.Estimate`
    plots: list[Plot] = field(default_factory=list)
    animation: Animation | None = None
    failures: list[str] = field(default_factory=list)  # reasons for which a check did not pass
    notes: list[str] = field(default_factory=list)  # how to read the metrics
    files: dict[str, bytes] = field(default_factory=dict)  # more for the output folder, by name
    source: str = "Every figure here comes from simulation."
    # Why the policy does not do its task. Unlike `failures`, these leave the exit status at 0.
    shortfalls: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # notes that are printed too
