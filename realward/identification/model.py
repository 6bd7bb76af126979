"""What is fitted for each kind of robot, and how a fit goes back into training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from realward.identification.log import Log, Signal
from realward.identification.settings import IdentifySettings
from realward.identification.windows import Windows
from realward_hardware.channels import Array

Candidates = Mapping[str, Array]
"""A value of each parameter for each candidate robot."""
Config = dict[str, Any]
"""Config values by their dotted keys."""


@dataclass(frozen=True)
class Parameter:
    """One free number of a model: where to search for it, and when it counts as identified."""

    unit: str
    nominal: float  # what training takes it to be
    bounds: tuple[float, float]  # of the search
    size: float  # a usual value, or a usual change of one that may be zero
    # Half of an interval never falls below share * value + least, which stands for all that the
    # simulator leaves out. No amount of data averages that away.
    share: float = 0.03
    least: float = 0.0
    enough: float = 0.0  # half an interval this small identifies it, whatever its value
    tries: tuple[float, ...] = ()  # starting values to choose from
    asked: float = np.inf  # of a limit: the most that the log asks. It shows only a lower one
    shown: bool = True  # false for one that only keeps the others honest, such as a sensor's bias
    confounded: bool = False  # with something unmodelled, so that no interval of it would be true
    fitted: bool = True  # false for one that the log cannot tell, which stays nominal


@dataclass(frozen=True)
class Output:
    """A measured signal that the model predicts."""

    signal: Signal
    unit: str
    labels: tuple[str, ...]
    # Terms left free in each window. An integral needs an offset, for the noise of its first
    # sample; and a slope too, if something unmodelled pushes on it steadily.
    drift: int = 0
    pooled: bool = False  # its labels share one level of noise


@dataclass(frozen=True)
class Estimate:
    """A fitted value, and its uncertainty."""

    value: float
    half: float  # of the 95% interval
    unit: str
    identified: bool
    signed: bool = False  # whether it can physically be below zero

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval, cut to what is physically possible."""
        low = self.value - self.half
        return low if self.signed else max(low, 0.0), self.value + self.half


@dataclass(frozen=True)
class Derived:
    """A quantity that follows from parameters, and is identified only if they are."""

    values: Array  # for each candidate
    unit: str
    sources: tuple[str, ...]
    enough: float = 0.0


@dataclass(frozen=True)
class Comparison:
    """Something measured, and each candidate's prediction of it."""

    title: str
    unit: str
    time: Array
    measured: Array  # (samples, size)
    predicted: Array  # (candidates, samples, size)
    window: Array

    def errors(self) -> Array:
        """Each candidate's RMS error."""
        return np.sqrt(np.square(self.predicted - self.measured).mean(axis=(1, 2)))


@dataclass
class Trial:
    """One log, ready for a model to predict."""

    log: Log
    outputs: dict[str, Output]
    windows: Windows
    predict: Callable[[Candidates, Windows], dict[str, Array]]
    notes: list[str] = field(default_factory=list)


class Model(ABC):
    """A simulator with free parameters, made from the log to fit and then tried on any other."""

    settings_class: ClassVar[type[IdentifySettings]] = IdentifySettings
    signals: ClassVar[Collection[str]]  # that it uses; the rest of a log may hold anything
    parameters: dict[str, Parameter]
    most_seconds: float  # of a log that are fitted; a longer one is thinned

    @classmethod
    @abstractmethod
    def of(cls, settings: Any, log: Log) -> Self:
        """The model of `settings.robot`, with the parameters that this log could identify."""

    @classmethod
    def idle_keys(cls, logs: Sequence[Log]) -> dict[str, str]:
        """The keys that these logs leave without effect, each with the reason."""
        return {}

    @abstractmethod
    def trial(self, log: Log) -> Trial:
        """Prepare a log for prediction. Raises InputError if it lacks something, or never moves."""

    @abstractmethod
    def headline(self, trial: Trial, comparisons: Mapping[str, Comparison]) -> Comparison:
        """The comparison whose RMS errors are `nominal_error` and `fitted_error`."""

    @abstractmethod
    def configs(self, fit: "Centres") -> tuple[Config, Config]:
        """The config values for training, and those for the twin."""

    def as_trained(self, fit: "Centres") -> dict[str, float]:
        """The parameters of the robot in the middle of training's ranges, after `configs`."""
        found = {name: fit.value(name) for name in self.parameters}
        return {k: self.parameters[k].nominal if v is None else v for k, v in found.items()}

    def remarks(self, fit: "Centres") -> list[str]:
        """Notes on the estimates, whether or not they reach training."""
        return []

    def derived(self, candidates: Candidates) -> dict[str, Derived]:
        """Further quantities that follow from the parameters."""
        return {}


@dataclass
class Centres:
    """Turns estimates into ranges. What was not identified keeps the config's own."""

    estimates: Mapping[str, Estimate]
    spread: float
    notes: list[str] = field(default_factory=list)

    def value(self, name: str) -> float | None:
        """A parameter's value, or None if it was not identified."""
        found = self.estimates.get(name)
        return found.value if found and found.identified else None

    def around(self, name: str, least: float = 0.0, signed: bool = False) -> Array | None:
        """A value's range: the widest of its interval, the spread, and `least` either way."""
        if (value := self.value(name)) is None:
            return None
        half = max(self.estimates[name].half, self.spread * abs(value), least)
        return np.array([value - half, value + half]).clip(-np.inf if signed else 0.0)

    def capped(self, name: str, values: Array | None, low: float, high: float) -> Array | None:
        """A range clipped to what training can simulate, with a note if its middle lay outside."""
        if values is not None and not low <= values.mean() <= high:
            self.notes.append(
                f"The {name} of {values.mean():.3g} is outside what training can simulate, "
                f"{low:g} to {high:g}, so the config has the nearest that it can."
            )
        return None if values is None else values.clip(low, high)


def middle(bounds: tuple[float, float]) -> float:
    """The middle of a range."""
    return (bounds[0] + bounds[1]) / 2


def delay_parameter(nominal: float, control_step: float, longest: float = 0.1) -> Parameter:
    """A delay in seconds, which is known to no better than a quarter of a control step."""
    tries = tuple(np.linspace(0.02, 0.8, 6) * longest)
    least, enough = 0.25 * control_step, 0.75 * control_step
    return Parameter("s", nominal, (0, longest), control_step, 0, least, enough, tries)
