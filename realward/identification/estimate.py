"""Least squares on multi-step predictions, and the intervals that go with it."""

from collections.abc import Mapping

import numpy as np
from mujoco import minimize

from realward.identification.model import Candidates, Estimate, Model, Trial
from realward.identification.windows import Windows
from realward_hardware.channels import Array

BLOCKS = 10  # stretches of the log, each left out in turn
NUDGE = 0.02  # of a parameter's size, for a derivative; wide enough to step over sticking friction
PULL = 0.1  # towards the nominal values; it decides only what the log does not
ROUNDS, ITERATIONS = 2, 15
WIDEST = 0.25  # of its value: with half an interval beyond this, a parameter is not identified
OUTLIER = 3.0  # deviations, beyond which a residual counts in proportion and not squared


class Residuals:
    """A model's weighted errors at points of shape (parameters, candidates), in units of size."""

    def __init__(
        self, model: Model, trial: Trial, windows: Windows, known: Mapping[str, float]
    ) -> None:
        self.free = {name: p for name, p in model.parameters.items() if name not in known}
        self.sizes = np.array([p.size for p in self.free.values()])
        self.nominal = np.array([p.nominal for p in self.free.values()]) / self.sizes
        self.bounds = np.array([p.bounds for p in self.free.values()]).T / self.sizes
        self._trial, self._windows, self._known = trial, windows, known
        self._samples = {k: windows.samples_of(o.signal) for k, o in trial.outputs.items()}
        self._weights = {k: np.ones_like(s.values) for k, s in self._samples.items()}
        rows = [s.window.repeat(s.values.shape[1]) for s in self._samples.values()]
        self.block = np.concatenate(rows) * min(BLOCKS, len(windows)) // len(windows)

    def candidates(self, points: Array) -> Candidates:
        """The value of every parameter, known ones too, at each point."""
        fixed = {name: np.full(points.shape[1], value) for name, value in self._known.items()}
        return fixed | dict(zip(self.free, points * self.sizes[:, None], strict=True))

    def __call__(self, points: Array) -> Array:
        """The weighted errors, with shape (errors, candidates)."""
        errors = self._errors(points)
        parts = [(errors[k] * self._weights[k]).reshape(points.shape[1], -1) for k in errors]
        return np.concatenate(parts, axis=1).T

    def weigh(self, point: Array) -> None:
        """Set Huber's weights from the errors at this point."""
        for name, (errors,) in self._errors(point[:, None]).items():
            axis = None if self._trial.outputs[name].pooled else 0
            noise = np.sqrt(np.square(errors).mean(axis=axis)) + 1e-9
            self._weights[name] = np.maximum(np.abs(errors) / noise / OUTLIER, 1) ** -0.5 / noise

    def jacobian(self, point: Array) -> Array:
        """The errors' derivatives at a point, by central differences."""
        nudges = NUDGE * np.eye(len(point))
        ends = [(point + sign * nudges).clip(*self.bounds) for sign in (1, -1)]
        above, below = np.split(self(np.concatenate(ends).T), 2, axis=1)
        return (above - below) / np.diag(ends[0] - ends[1])

    def rough_jacobian(self, point: Array, errors: Array) -> Array:
        """The derivatives by one-sided differences from `errors`, for half the work."""
        nudges = np.where(point + NUDGE > self.bounds[1], -NUDGE, NUDGE)
        return (self(point[:, None] + np.diag(nudges)) - errors) / nudges

    def _errors(self, points: Array) -> dict[str, Array]:
        predicted, errors = self._trial.predict(self.candidates(points), self._windows), {}
        for name, samples in self._samples.items():
            error = np.nan_to_num(samples.pick(predicted[name]) - samples.values, nan=1e3)
            errors[name] = error - samples.drift(error, self._trial.outputs[name].drift)
        return errors


def estimate(
    model: Model, trial: Trial, windows: Windows, known: Mapping[str, float]
) -> dict[str, Estimate]:
    """Fit the parameters that are not `known`, and give each a 95% interval."""
    held = {name: p.nominal for name, p in model.parameters.items() if not p.fitted} | dict(known)
    residuals = Residuals(model, trial, windows, held)
    point = _best_start(residuals)
    for _ in range(ROUNDS):
        residuals.weigh(point)
        point = _descend(residuals, point)
    residuals.weigh(point)
    covariance = _covariance(residuals, point)
    freedom = residuals.block.max()
    quantile = 1.96 + 2.37 / freedom + 3.3 / freedom**2  # Student's, for 95%

    found = {
        name: Estimate(value, 0.0, model.parameters[name].unit, name in known, signed=value < 0)
        for name, value in held.items()
    }
    values = point * residuals.sizes
    halves = quantile * np.sqrt(np.diag(covariance)) * residuals.sizes
    for index, (name, p) in enumerate(residuals.free.items()):
        value = float(values[index])
        half = float(np.hypot(halves[index], p.share * abs(value) + p.least))
        # Zero is a bound that a real robot may be at. At any other, the search was cut short.
        stuck = any(bound and abs(value - bound) < NUDGE * p.size for bound in p.bounds)
        narrow = half <= max(WIDEST * abs(value), p.enough) and value + half < p.asked
        identified = narrow and not (stuck or p.confounded)
        found[name] = Estimate(value, half, p.unit, bool(identified), signed=p.bounds[0] < 0)

    nudged = point[:, None] + np.column_stack([0 * point, 1e-4 * np.eye(len(point))])
    free = zip(residuals.free.values(), point, strict=True)
    allowance = [p.share * abs(x) + p.least / p.size for p, x in free]
    for name, derived in model.derived(residuals.candidates(nudged)).items():
        slope, value = (derived.values[1:] - derived.values[0]) / 1e-4, float(derived.values[0])
        half = np.hypot(
            quantile * np.sqrt(slope @ covariance @ slope), np.linalg.norm(slope * allowance)
        )
        sources = [found[source] for source in derived.sources]
        narrow = half <= max(WIDEST * abs(value), derived.enough)
        identified = bool(narrow) and all(source.identified for source in sources)
        signed = any(source.signed for source in sources)
        found[name] = Estimate(value, float(half), derived.unit, identified, signed)
    return found


def _best_start(residuals: Residuals) -> Array:
    """A parameter that a descent could lose, such as a delay, is first tried across its range."""
    point = residuals.nominal.clip(*residuals.bounds)
    for index, parameter in enumerate(residuals.free.values()):
        if parameter.tries:
            residuals.weigh(point)
            points = np.repeat(point[:, None], 1 + len(parameter.tries), axis=1)
            points[index, 1:] = np.clip(parameter.tries, *parameter.bounds) / parameter.size
            point = points[:, np.square(residuals(points)).sum(axis=0).argmin()]
    return point


def _descend(residuals: Residuals, start: Array) -> Array:
    point, _ = minimize.least_squares(
        start,
        lambda x: np.vstack([residuals(x), PULL * (x - residuals.nominal[:, None])]),
        list(residuals.bounds),
        lambda x, r: np.vstack(
            [residuals.rough_jacobian(x[:, 0], r[: -len(x)]), PULL * np.eye(len(x))]
        ),
        mu_min=1.0,
        mu_max=1e9,
        mu_factor=10.0,
        xtol=1e-3,
        max_iter=ITERATIONS,
        verbose=minimize.Verbosity.SILENT,
    )
    return np.asarray(point)


def _covariance(residuals: Residuals, point: Array) -> Array:
    """A block jackknife, linearised. Errors in a log are correlated, which the textbook formula
    ignores; it is added all the same, since it is large where the log says nothing."""
    jacobian, errors = residuals.jacobian(point), residuals(point[:, None])[:, 0]
    information = jacobian.T @ jacobian + PULL**2 * np.eye(len(point))
    shifts = []
    for block in np.unique(residuals.block):
        rows = residuals.block == block
        without = information - jacobian[rows].T @ jacobian[rows]
        shifts.append(np.linalg.solve(without, jacobian[rows].T @ errors[rows]))
    count, spread = len(shifts), np.array(shifts)
    return (count - 1) / count * spread.T @ spread + np.linalg.inv(information)
