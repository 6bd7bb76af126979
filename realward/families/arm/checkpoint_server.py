"""Serves an arm's policy from its run, behind the inference service, if it cannot be exported."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from realward.artifacts import sources
from realward_hardware.channels import Array, Channel
from realward_hardware.errors import InputError
from realward_hardware.inference import Payload
from realward_hardware.inference.server import Model
from realward_hardware.manifest import MANIFEST, Manifest
from realward_hardware.robots.arm import INSTRUCTION_TEXT, text_as_channel
from realward_policies.vla_policy import VLAPolicy
from realward_policies.vlm.loading import usable_device


def load(run: str, device: str = "cpu") -> Model:
    """The service's factory, for a run folder or a checkpoint.

    A payload holds the policy's inputs, with `instruction_text` as a string, and its reply is the
    chunk. {"describe": True} is answered with the text of the manifest.
    """
    where, source = usable_device(device), sources.find_policy(run, "run")
    policy = source.content
    if not isinstance(policy, VLAPolicy) or policy.exportable:
        raise InputError(
            f"{run} is not a run of model=vla_smolvlm. Any other policy runs from its bundle: see "
            "realward export."
        )
    policy.to(where).eval()
    description = _as_text(source.manifest)

    @torch.no_grad()
    def answer(payload: Payload) -> Payload | InputError:
        if payload.get("describe"):
            return {"manifest": description}
        try:
            inputs = {
                c.name: torch.tensor(_read(payload, c)[None]).to(where) for c in policy.inputs
            }
        except InputError as error:
            return error
        outputs, _ = policy(inputs, torch.zeros(1, 0, device=where))
        return {name: chunk[0].cpu().numpy() for name, chunk in outputs.items()}

    # The first pass is much slower than the rest, and must not be one that the arm waits for.
    blank = {channel.name: np.zeros(channel.shape, channel.dtype) for channel in policy.inputs}
    answer(blank | {INSTRUCTION_TEXT.name: "wait"})
    return lambda payloads: [answer(payload) for payload in payloads]


def _read(payload: Payload, channel: Channel) -> Array:
    given = payload.get(channel.name)
    if channel == INSTRUCTION_TEXT:
        if not isinstance(given, str) or not given.strip():
            raise InputError(f"The policy needs {channel.name}, as a string that is not empty.")
        return text_as_channel(given)
    value = np.asarray(given)
    kind = np.dtype(channel.dtype)
    if value.shape != channel.shape or (
        value.dtype != kind and {value.dtype.kind, kind.kind} != {"f"}
    ):
        raise InputError(
            f"The policy needs {channel.name} as {channel.shape} {channel.dtype}, and was given "
            + ("none." if given is None else f"{value.shape} {value.dtype}.")
        )
    if not np.isfinite(value).all():
        raise InputError(f"{channel.name} holds a value that is not finite.")
    return value.astype(kind)


def _as_text(manifest: Manifest) -> str:
    with tempfile.TemporaryDirectory() as folder:
        manifest.write(Path(folder))
        return Path(folder, MANIFEST).read_text("utf-8")
