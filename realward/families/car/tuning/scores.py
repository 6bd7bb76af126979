"""How well a model's answers match the expert's, beside what guessing without an image gives."""

from collections.abc import Hashable, Sequence

import numpy as np

from realward.families.car.tuning.scenes import Scenes
from realward_hardware.channels import Array
from realward_hardware.vlm import anchors
from realward_hardware.vlm.replies import PROBLEMS, Reply
from realward_sim.interfaces import estimates

Metrics = dict[str, float]


def of_replies(replies: Sequence[Reply], scenes: Scenes) -> Metrics:
    """Score a VLM's replies. One agrees if it has an action with both of the expert's labels."""
    valid = np.array([reply.action is not None for reply in replies])
    given = np.array([reply.action for reply in replies if reply.action]).reshape(-1, 2)
    ours, theirs = (
        np.divmod(labels, len(anchors.LATERAL))
        for labels in (anchors.of_action(*given.T), scenes.anchors[valid])
    )
    along, across = agrees = np.zeros((2, len(scenes)), bool)
    agrees[:, valid] = np.equal(ours, theirs)
    errors = np.abs(given - scenes.actions[valid]).T
    return {
        "parse_rate": estimates.rate(valid),
        "agreement": estimates.rate(along & across),
        "longitudinal_agreement": estimates.rate(along),
        "lateral_agreement": estimates.rate(across),
        "acceleration_error": estimates.mean(errors[0], low=0),
        "steering_error": estimates.mean(errors[1], low=0),
    } | {problem: sum(reply.problem == problem for reply in replies) for problem in PROBLEMS}


def of_probabilities(probabilities: Sequence[Array], scenes: Scenes) -> Metrics:
    """Score a CLIP model's probabilities by the rank of the expert's anchor, from 1."""
    table, labels = np.array(probabilities), scenes.anchors
    ranks = 1 + (np.argsort(-table, axis=1, kind="stable") == labels[:, None]).argmax(axis=1)
    rival = (table * anchors.NEGATIVES[labels]).max(axis=1)
    return {
        "top_1": estimates.rate(ranks == 1),
        "top_3": estimates.rate(ranks <= 3),
        "mean_rank": estimates.mean(ranks, 1, anchors.COUNT),
        "positive_margin": estimates.rate(table[np.arange(len(table)), labels] > rival),
    }


def frequencies(training: Scenes, known: Sequence[Hashable], asked: Sequence[Hashable]) -> Array:
    """For each key in `asked`, how often each anchor came in the training scenes with that key.

    Ties, and keys that never came, go by the anchors' shares of all scenes.
    """
    labels = training.anchors
    overall = np.bincount(labels, minlength=anchors.COUNT) / (len(labels) + 1)
    counts: dict[Hashable, Array] = {}
    for key, label in zip(known, labels, strict=True):
        counts.setdefault(key, overall.copy())[label] += 1
    table = np.array([counts.get(key, overall) for key in asked])
    return table / table.sum(axis=1, keepdims=True)


def reply_baselines(training: Scenes, held_out: Scenes) -> Metrics:
    """Score two guesses: the commonest anchor overall, and for the prompt's speed and command."""
    known, asked = (
        [(seen.command, round(seen.speed)) for seen in scenes.situations]
        for scenes in (training, held_out)
    )
    guesses = frequencies(training, known, asked).argmax(axis=1)
    commonest = np.bincount(training.anchors).argmax()
    return {
        "commonest_agreement": estimates.rate(held_out.anchors == commonest),
        "commonest_by_prompt_agreement": estimates.rate(held_out.anchors == guesses),
    }


def anchor_baselines(training: Scenes, held_out: Scenes) -> Metrics:
    """Score a ranking of the anchors by how common they are for the command and speed bin."""
    table = frequencies(training, training.contexts.tolist(), held_out.contexts.tolist())
    return {f"commonest_{k}": v for k, v in of_probabilities(list(table), held_out).items()}
