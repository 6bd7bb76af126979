"""`realward tune`: fine-tunes a VLM or a CLIP model on the expert's driving, and scores it."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from realward.artifacts import folders, results
from realward.artifacts.report.page import render
from realward.experiment.keys import Keys
from realward.experiment.settings import seed_for, settings_from, use_machine
from realward.families.car.tuning import clip, scores, vlm
from realward.families.car.tuning.fitting import in_passes
from realward.families.car.tuning.samples import with_samples
from realward.families.car.tuning.scenes import Scenes, collect
from realward.families.car.tuning.settings import TuneSettings
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_hardware.vlm.question import Situation
from realward_policies.vlm import DEFAULT_CLIP, DEFAULT_VLM, tuned
from realward_policies.vlm.clip import ActionAlignment
from realward_policies.vlm.vlm import VisionLanguageModel
from realward_sim.driving.task import DrivingTask, DrivingTaskSettings, require_car
from realward_sim.interfaces import Evaluation, Plot, Series

MODELS = {"vlm": VisionLanguageModel, "clip": ActionAlignment}
MAX_IMAGE_BYTES = 8e9
HEADLINES = ("parse_rate", "agreement", "top_1", "mean_rank")  # all that the controls report
NOTES = [
    "Every label comes from the rule-based driver, on images of Realward's simulator. Nothing "
    "here shows how the model does on a camera's images.",
    "shuffled_ and blank_ metrics are with another scene's image, and with a black one. "
    "commonest_ metrics guess from the tuning scenes' labels, without any image.",
]


def parse(keys: Keys) -> TuneSettings:
    """The tuning that these keys ask for."""
    return settings_from(TuneSettings, "tune", keys)


def run(settings: TuneSettings) -> results.Result:
    """Tune the model into the output folder, and score it on held-out scenes."""
    device = use_machine(settings.device, settings.threads)
    task, base = _task(settings, device), _base(settings)
    with folders.new_folder(settings.out, f"tune-{settings.kind}") as folder:
        model = MODELS[settings.kind](base, device=device, picture_size=settings.picture_size)
        print("Collecting the expert's scenes.")
        training, held_out = (collect(task, settings, held_out=each) for each in (False, True))
        before = _ask(model, held_out.situations[: settings.untuned_scenes], "untuned")
        print(f"Tuning {base} on {len(training):,} scenes.")
        began = time.monotonic()
        losses = _tune(model, base, training, settings, folder)
        seconds = time.monotonic() - began
        del model  # what is scored is the folder, as a teacher will load it
        model = MODELS[settings.kind](str(folder.resolve()), device=device)
        answers = {
            name: _ask(model, situations, name) for name, situations in _trials(held_out).items()
        } | {"untuned": before}

        metrics = _metrics(settings, answers, training, held_out) | {"tune_seconds": seconds}
        evaluation = Evaluation(metrics, [_curve(losses)], notes=_notes(settings, task))
        title, config = f"{base}, tuned on the expert", settings.model_dump(mode="json")
        page = with_samples(render(title, evaluation, config), held_out, answers)
        files = {results.REPORT: page.encode()}
        result = results.finish(
            folder, "tune", title, dataclasses.replace(evaluation, plots=[], files=files), config
        )
        print(f"Report: {(folder / results.REPORT).resolve()}")
        return result


def _task(settings: TuneSettings, device: torch.device) -> DrivingTask:
    driving = settings.task
    if type(driving) is not DrivingTaskSettings:
        raise InputError(f"Teachers are tuned on task=driving, not on a {driving.kind} task.")
    scenes = settings.scenes + settings.held_out_scenes
    if (size := scenes * 4 * settings.picture_size**2) > MAX_IMAGE_BYTES:
        raise InputError(
            f"The images would take {size / 1e9:.0f} GB, and the limit is "
            f"{MAX_IMAGE_BYTES / 1e9:g}. Lower scenes or picture_size."
        )
    return DrivingTask(driving, require_car(settings.robot, driving), device)


def _base(settings: TuneSettings) -> str:
    base = settings.base or (DEFAULT_VLM if settings.kind == "vlm" else DEFAULT_CLIP)
    if (user_path(base) / tuned.ADAPTER).exists():
        raise InputError(f"base={base} is tuned already. Name the model that it was made from.")
    return str(user_path(base).resolve()) if user_path(base).is_dir() else base


def _tune(
    model: VisionLanguageModel | ActionAlignment,
    base: str,
    scenes: Scenes,
    settings: TuneSettings,
    folder: Path,
) -> list[float]:
    torch.manual_seed(seed_for("tuning", settings.seed))
    prompt, recipe = None, getattr(settings, settings.kind)
    if isinstance(model, VisionLanguageModel):
        prompt = model.template = settings.prompt
        losses = vlm.tune(model, scenes, recipe, folder)
    else:
        losses = clip.tune(model, scenes, recipe, folder)
    (folder / "README.md").unlink(missing_ok=True)  # peft's empty model card
    record = tuned.Record(
        kind=settings.kind,
        base=base,
        picture_size=model.size,
        prompt=prompt,
        vision_layers=recipe.vision_layers,
    )
    folders.write_atomically(folder / tuned.RECORD, record.model_dump_json(indent=2).encode())
    return losses


def _ask(model: Any, situations: Sequence[Situation], label: str) -> list[Any]:
    return [answer for part in in_passes(situations, label) for answer in model.answer(part)]


def _trials(held_out: Scenes) -> dict[str, list[Situation]]:
    """The scenes are in random order, so the one before is as good as any other."""
    seen = held_out.situations
    black = Image.new("RGB", seen[0].image.size)
    return {
        "tuned": seen,
        "shuffled": [dataclasses.replace(s, image=seen[i - 1].image) for i, s in enumerate(seen)],
        "blank": [dataclasses.replace(s, image=black) for s in seen],
    }


def _metrics(
    settings: TuneSettings, answers: dict[str, list[Any]], training: Scenes, held_out: Scenes
) -> scores.Metrics:
    is_vlm = settings.kind == "vlm"
    score = scores.of_replies if is_vlm else scores.of_probabilities
    metrics = score(answers["tuned"], held_out)
    metrics |= (scores.reply_baselines if is_vlm else scores.anchor_baselines)(training, held_out)
    for name, given in answers.items():
        if name != "tuned" and given:
            scored = score(given, held_out[: len(given)])
            metrics |= {f"{name}_{key}": scored[key] for key in HEADLINES if key in scored}
    return metrics


def _notes(settings: TuneSettings, task: DrivingTask) -> list[str]:
    where = "generated towns that tuning never saw"
    if task.driving.map is not None:
        where = "other drives on the very maps that it was tuned on"
    untuned = min(settings.untuned_scenes, settings.held_out_scenes)
    scope = (
        f"The metrics are over {settings.held_out_scenes:,} scenes from {where}; untuned_ ones are "
        f"over the first {untuned:,}, at the same image size."
    )
    return [scope, *NOTES]


def _curve(losses: list[float]) -> Plot:
    window = max(len(losses) // 50, 1)
    smooth = np.convolve(losses, np.full(window, 1 / window), "valid")
    series = Series("", np.arange(len(smooth)) + window, smooth)
    return Plot("Loss on the tuning scenes", "update", "cross-entropy", [series])
