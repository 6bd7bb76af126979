"""Holds the nominal and the fitted simulator against data that the fit never saw."""

from collections.abc import Mapping

import numpy as np

from realward.identification.model import Centres, Comparison, Model, Trial
from realward.identification.windows import Windows
from realward_hardware.channels import Array
from realward_sim.interfaces import Plot, Series

PLOTTED_WINDOWS, PLOTTED_POINTS = 24, 4000
WORSE = 1.05  # times its nominal error, which a signal besides the headline may reach
ALIKE = 0.5  # the cosine between a prediction and a measurement


def compare(model: Model, trial: Trial, windows: Windows, fit: Centres) -> dict[str, Comparison]:
    """Each output as predicted for the nominal robot, the fitted one, and training's."""
    trained = model.as_trained(fit)
    candidates = {
        name: np.array([parameter.nominal, fit.estimates[name].value, trained[name]])
        for name, parameter in model.parameters.items()
    }
    predicted, found = trial.predict(candidates, windows), {}
    for name, output in trial.outputs.items():
        samples = windows.samples_of(output.signal)
        at_samples = samples.pick(predicted[name])
        title = name
        if output.drift > 1:
            at_samples -= samples.drift(at_samples - samples.values, output.drift)
            title += ", less each window's drift,"
        found[name] = Comparison(
            title, output.unit, samples.time, samples.values, at_samples, samples.window
        )
    return found


def shortfalls(headline: Comparison, comparisons: Mapping[str, Comparison]) -> list[str]:
    """Why what training would get is no better than no fit, on data that was held out."""
    found = []
    for comparison in (headline, *(c for c in comparisons.values() if c is not headline)):
        nominal, _, trained = comparison.errors()
        if not trained < nominal * (1 if comparison is headline else WORSE):
            found.append(
                f"What training would get predicts the held-out {comparison.title.rstrip(',')} no "
                f"better than no fit: its error is {trained:.3g} {comparison.unit}, against "
                f"{nominal:.3g}. Keep the defaults, or record a longer and livelier log."
            )
    return found[:1]


def opposed(comparison: Comparison) -> bool:
    """Whether, on an axis that moves, the nominal robot does the opposite of what was measured,
    and the fitted one does not follow it either."""
    measured, predicted = comparison.measured, comparison.predicted[:2]
    sizes = np.linalg.norm(predicted, axis=1) * np.linalg.norm(measured, axis=0)
    nominal, fitted = (predicted * measured).sum(axis=1) / (sizes + 1e-12)
    moves = measured.std(axis=0) > 0.2 * measured.std(axis=0).max()
    return bool(((nominal < -ALIKE) & (fitted < ALIKE) & moves).any())


def plots_of(comparison: Comparison, labels: tuple[str, ...]) -> list[Plot]:
    """For each label, a plot of the measured, the nominal and the fitted values."""
    shown = np.flatnonzero(comparison.window < comparison.window[0] + PLOTTED_WINDOWS)
    shown = shown[:: 1 + len(shown) // PLOTTED_POINTS]
    breaks = np.flatnonzero(np.diff(comparison.window[shown])) + 1

    def line(label: str, values: Array, **style: bool) -> Series:
        """Broken where a prediction starts afresh."""
        x, y = (np.insert(v[shown], breaks, np.nan) for v in (comparison.time, values))
        return Series(label, x, y, dashed=style.get("dashed", False), faint="faint" in style)

    return [
        Plot(
            f"Held out: {comparison.title} {label}".strip(),
            "time (s)",
            comparison.unit,
            [
                line("nominal", comparison.predicted[0, :, index], faint=True),
                line("measured", comparison.measured[:, index]),
                line("fitted", comparison.predicted[1, :, index], dashed=True),
            ],
        )
        for index, label in enumerate(labels)
    ]
