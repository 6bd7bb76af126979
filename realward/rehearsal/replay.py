"""Replays a recording through a bundle, and finds where the robot and training part ways."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from realward import registry
from realward.rehearsal.training_ranges import RELATIVE, comparable, sampled
from realward_hardware.bundle import Bundle
from realward_hardware.channels import STATE, Array, Channel
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording.reader import Recording, Track
from realward_hardware.runtime import TOLERANCE, checked_network
from realward_sim.interfaces import Controller, Evaluation, Plot, Series, Task

WORLDS = 128  # of training's task, sampled for its ranges
RATE_TOLERANCE = 0.1
BATCH = 4096


@dataclass(frozen=True, order=True)
class Finding:
    """Something wrong in a recording, and the second at which it first shows."""

    time: float
    message: str


def replay(
    recording: Recording, bundle: Bundle, task: Task, controller: Controller, seed: int
) -> Evaluation:
    """Check a recording's ranges, rates and outputs. `controller` samples the ranges in `task`."""
    manifest, tracks = bundle.manifest, recording.tracks
    if recording.about["robot"] != manifest.robot:
        robots = f"the robot {recording.about['robot']!r}, but the bundle is for {manifest.robot!r}"
        raise InputError(f"The recording is of {robots}.")
    exact = recording.about["source"] == "policy"
    inputs = [channel for channel in manifest.inputs if exact or channel.name in tracks]
    values = {channel.name: _in_order_of(channel, tracks) for channel in inputs}
    if not values:
        raise InputError("The recording has none of the bundle's inputs.")
    for name, origin in RELATIVE.items():  # a driver logs the two at different times
        if {name, origin} <= values.keys():
            latest = np.searchsorted(tracks[origin].time, tracks[name].time, "right") - 1
            known = (latest >= 0) & (tracks[name].time - tracks[origin].time[latest] < 0.1)
            values[origin] = np.where(known[:, None], values[origin][latest], values[name])
            tracks = tracks | {
                origin: dataclasses.replace(tracks[name], channel=tracks[origin].channel)
            }
    first = tracks[inputs[0].name]
    metrics: dict[str, float] = {"seconds": float(np.ptp(first.time)), "steps": len(first.time)}
    evaluation = Evaluation(metrics)

    if absent := [channel.name for channel in manifest.inputs if channel not in inputs]:
        evaluation.notes.append(f"Not in the recording, and so not checked: {', '.join(absent)}.")
    changes = np.array([when for when, _ in recording.modes])
    ranges = sampled(manifest, task, controller, seed, WORLDS)
    findings = _out_of_range(inputs, values, tracks, ranges)
    for channel in inputs:
        if exact or not _on_demand(channel.name, manifest):
            findings += _wrong_rate(channel.name, tracks[channel.name], changes, manifest, exact)
    if exact:
        findings += _differences(bundle, values, tracks, evaluation)
    else:
        evaluation.notes.append(
            "A driver's recording has no policy state, so no output is checked."
        )
    if recording.cut_short:
        evaluation.notes.append("The file is cut short. All its whole parts were read.")
    if recording.about["checksums"].get("policy.onnx") != manifest.checksums["policy.onnx"]:
        evaluation.notes.append("The recording was made with another bundle.")
    evaluation.failures.extend(f"At {f.time:.2f} s, {f.message}." for f in sorted({*findings}))
    evaluation.plots.extend(
        _plot(c, values[c.name], tracks[c.name]) for c in inputs if c.size <= 32
    )
    return evaluation


def _on_demand(name: str, manifest: Manifest) -> bool:
    return name.startswith(registry.family(manifest.robot_family).on_demand)


def _in_order_of(channel: Channel, tracks: dict[str, Track]) -> Array:
    track = tracks.get(channel.name)
    if track is None or track.channel is None:
        raise InputError(f"The recording has no {channel.name}, which the bundle uses.")
    theirs = track.channel
    same_names = set(theirs.labels) == set(channel.labels)
    if (theirs.shape, theirs.unit) != (channel.shape, channel.unit) or not same_names:
        raise InputError(f"The recording's {channel.name} has another shape, unit or other names.")
    values = track.values.reshape(-1, *channel.shape).astype(channel.dtype)
    order = [theirs.labels.index(label) for label in channel.labels]
    return values[..., order] if order else values


def _out_of_range(
    channels: list[Channel],
    values: dict[str, Array],
    tracks: dict[str, Track],
    ranges: dict[str, tuple[Array, Array]],
) -> list[Finding]:
    findings, by_name = [], {channel.name: channel for channel in channels}
    for name, rows in comparable(values).items():
        low, high = ranges[name]
        outside = ~((rows >= low) & (rows <= high)) & tracks[name].in_control[:, None]
        if outside.any():
            row, column = np.argwhere(outside)[0]
            is_tilt = name == "orientation"
            what = "the tilt of orientation" if is_tilt else _element(by_name[name], column)
            what += f" less {RELATIVE[name]}" if name in RELATIVE else ""
            span = f"the training range of {low[column]:.3g} to {high[column]:.3g}"
            message = f"{what} is {rows[row, column]:.3g}, outside {span}"
            findings.append(Finding(tracks[name].time[row], message))
    return findings


def _wrong_rate(
    name: str, track: Track, mode_changes: Array, manifest: Manifest, exact: bool
) -> list[Finding]:
    """By the second, within each mode, since a rehearsal records nothing between two armings."""
    wanted = manifest.rate_hz / manifest.decision_steps
    cuts, window = np.searchsorted(track.time, mode_changes), max(1.0, 10 / wanted)
    for time, arrived in zip(
        np.split(track.time, cuts), np.split(track.arrived, cuts), strict=True
    ):
        start = 0
        while len(time) and (end := int(np.searchsorted(time, time[start] + window - 1e-6))) < len(
            time
        ):
            span = time[end] - time[start]
            steps = (end - start) / span
            news = np.count_nonzero(np.diff(arrived[start : end + 1])) / span
            if exact and abs(steps / wanted - 1) > RATE_TOLERANCE:
                message = f"the policy runs at {steps:.1f} Hz, not {wanted:g} Hz"
                return [Finding(time[start], message)]
            if news < (1 - RATE_TOLERANCE) * wanted and not _on_demand(name, manifest):
                message = f"{name} arrives at {news:.1f} Hz, but {wanted:g} Hz is needed"
                return [Finding(time[start], message)]
            start = end
    return []


def _differences(
    bundle: Bundle, inputs: dict[str, Array], tracks: dict[str, Track], evaluation: Evaluation
) -> list[Finding]:
    manifest, network = bundle.manifest, checked_network(bundle)
    recorded = {channel.name: _in_order_of(channel, tracks) for channel in manifest.outputs}
    if manifest.state_size:
        if STATE not in tracks or tracks[STATE].values.shape[1] != manifest.state_size:
            raise InputError("The recording is of a policy with another memory than this bundle's.")
        inputs = inputs | {STATE: tracks[STATE].values}
    steps = min(map(len, [*inputs.values(), *recorded.values()]))  # the last may be cut in two
    batches = [
        network({name: rows[:steps][start : start + BATCH] for name, rows in inputs.items()})
        for start in range(0, steps, BATCH)
    ]
    findings, worst = [], 0.0
    for channel in manifest.outputs:
        ours = np.concatenate([batch[channel.name] for batch in batches])
        theirs = recorded[channel.name][:steps]
        scale = np.subtract(channel.high, channel.low) if channel.low else 1 + np.abs(ours)
        error = np.nan_to_num(np.abs(ours - theirs) / scale, nan=np.inf).reshape(steps, -1)
        worst, time = max(worst, float(error.max())), tracks[channel.name].time
        if (error > TOLERANCE).any():
            row, column = np.argwhere(error > TOLERANCE)[0]
            was, now = (rows[row].ravel()[column] for rows in (theirs, ours))
            message = f"{_element(channel, column)} differs: recorded {was:.5g}, replayed {now:.5g}"
            findings.append(Finding(time[row], message))
        series = [Series("", time[:steps], error.max(axis=1))]
        y_label = "difference, as a share of the range"
        evaluation.plots.append(Plot(f"Replayed {channel.name}", "time (s)", y_label, series))
    evaluation.metrics["output_error"] = worst
    return findings


def _element(channel: Channel, index: int) -> str:
    labels = channel.labels
    return f"{channel.name}[{labels[index % len(labels)] if labels else index}]"


def _plot(channel: Channel, values: Array, track: Track) -> Plot:
    every = -(-len(values) // 3000)
    columns = values.reshape(len(values), -1)[::every].T
    labels = channel.labels if len(channel.labels) <= 4 and channel.labels else [""] * len(columns)
    series = [
        Series(label, track.time[::every], c) for label, c in zip(labels, columns, strict=False)
    ]
    return Plot(channel.name, "time (s)", channel.unit, series)
