"""Checks a config, which people keep by hand, against what the trainer wrote into the network."""

import math
from collections.abc import Callable, Mapping
from typing import Literal

from realward.importing import isaac_terms, parts, unitree_deploy
from realward_hardware.errors import InputError
from realward_policies.imported.description import Description, Quantity

ClockAtRest = Literal["running", "zero"]
MJLAB_REST = 0.1  # the length of (vx, vy, yaw rate) under which its clock reads (0, 0)
# Configs round to two digits or so: Unitree's own has 1.1 for 1.068, and 0.07 for 0.075.
RELATIVE, ABSOLUTE = 0.04, 0.0051
_QUANTITIES: dict[str, Quantity] = {
    **isaac_terms.QUANTITIES,
    **unitree_deploy.QUANTITIES,
    "command": "velocity_command",
    "phase": "gait_phase",
    "actions": "last_action",
}
_PER_JOINT = (
    ("default_joint_pos", "pose"),
    ("default_joint_pos", "offset"),
    ("action_scale", "scale"),
    ("joint_stiffness", "stiffness"),
    ("joint_damping", "damping"),
)


def check(
    description: Description, metadata: Mapping[str, str], replaced: Callable[[str, str], bool]
) -> list[str]:
    """Refuses a description that contradicts the network's metadata, or returns notes.

    `replaced(field, joint)` says whether the user has chosen that gain, which may then differ.
    """
    names = _words(metadata, "joint_names") or list(description.joint_names)
    found = _term_contradictions(description, metadata)
    driven = [name for name in names if name in description.joint_names]
    if driven != list(description.joint_names):
        ours = ", ".join(description.joint_names)
        found.append(f"the joints are {', '.join(names)}; the config has {ours}")
    for key, field in _PER_JOINT if set(driven) == set(description.joint_names) else ():
        trained = _by_joint(metadata, key, names, driven)
        is_angle = key == "default_joint_pos"
        differing = [
            (joint.name, trained[joint.name], value)
            for joint in description.joints
            if joint.name in trained and not replaced(field, joint.name)
            if not math.isclose(
                value := getattr(joint, field),
                trained[joint.name],
                rel_tol=0 if is_angle else RELATIVE,
                abs_tol=ABSOLUTE,
            )
        ]
        if differing:
            (name, theirs, ours), more = differing[0], len(differing) - 1
            others = f" ({more} more joints differ)" if more else ""
            found.append(f"{key} of {name} is {theirs:g}; the config's {field} is {ours:g}{others}")
    if found:
        raise InputError(
            "The config contradicts what the trainer wrote into the network. There,\n"
            + "".join(f"  {line}\n" for line in found)
            + "Correct the config. To run on other gains than training's, give robot.stiffness= "
            "and robot.damping=."
        )
    keys = ["joint_names", "observation_names", *dict.fromkeys(key for key, _ in _PER_JOINT)]
    compared = ", ".join(key for key in keys if key in metadata)
    return [f"Checked against the network's metadata: {compared}."] if compared else []


def with_clock(
    description: Description, metadata: Mapping[str, str], asked: ClockAtRest | None, *, known: bool
) -> Description:
    """Returns the description with its gait clock running or zero at rest, as in training.

    unitree_rl_lab and unitree_rl_mjlab share `deploy.yaml`'s gait_phase, but only the latter
    zeroes it at rest, and only the latter calls it `phase` in the network's metadata. `known`
    says that the config is of a trainer whose clock keeps running.
    """
    observation, notes = description.observation, description.notes
    if not any(reading.quantity == "gait_phase" for reading in observation.readings):
        if asked:
            raise InputError("clock_at_rest= does not apply: the policy has no gait clock.")
        return description
    is_mjlab = "phase" in _words(metadata, "observation_names")
    zero = asked == "zero" if asked else is_mjlab
    if is_mjlab and not zero:
        notes += ("Warning: clock_at_rest= overrules the network, which is unitree_rl_mjlab's.",)
    elif zero:
        notes += (f"The gait clock reads (0, 0) while the command is under {MJLAB_REST}.",)
    elif not (asked or known):
        notes += (
            "Warning: gait_phase keeps running at rest, as in unitree_rl_lab. For a policy of "
            "unitree_rl_mjlab, whose clock reads (0, 0) then, add clock_at_rest=zero.",
        )
    readings = tuple(
        r.model_copy(update={"rest_below": MJLAB_REST})
        if zero and r.quantity == "gait_phase"
        else r
        for r in observation.readings
    )
    observation = observation.model_copy(update={"readings": readings})
    return description.model_copy(update={"observation": observation, "notes": notes})


def _words(metadata: Mapping[str, str], key: str) -> list[str]:
    return [word for part in metadata.get(key, "").split(",") if (word := part.strip("[]() '\""))]


def _by_joint(
    metadata: Mapping[str, str], key: str, names: list[str], driven: list[str]
) -> dict[str, float]:
    """A list is of all joints, or of the driven ones, or has one value for them all."""
    try:
        values = [float(word) for word in _words(metadata, key)]
    except ValueError:
        raise InputError(
            f"The network's {key} is no list of numbers: {metadata[key]:.60}"
        ) from None
    if len(values) not in (0, 1, len(names), len(driven)):
        raise InputError(f"The network's {key} has {len(values)} values, for {len(driven)} joints.")
    if len(values) == 1:
        return dict.fromkeys(driven, values[0])
    return dict(zip(names if len(values) == len(names) else driven, values, strict=False))


def _term_contradictions(description: Description, metadata: Mapping[str, str]) -> list[str]:
    """A fork may call a term anything, so a name that is not known here contradicts nothing."""
    names, readings = _words(metadata, "observation_names"), description.observation.readings
    for name in names:
        parts.require_measured(name, name)
    agree = len(names) == len(readings) and all(
        _QUANTITIES.get(name, reading.quantity) == reading.quantity
        for name, reading in zip(names, readings, strict=True)
    )
    if agree or not names:
        return []
    ours = ", ".join(reading.name for reading in readings)
    return [f"the terms are {', '.join(names)}; the config has {ours}"]
