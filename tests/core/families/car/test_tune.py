"""The foundation models, and `realward tune`. Whole runs use tiny models with random weights."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from foundation_helpers import scene, tiny_model
from helpers import CPU, realward, result_of
from realward.experiment import composition
from realward.experiment.keys import Keys
from realward.experiment.settings import typed
from realward.families.car.tuning import clip, scenes, scores, vlm
from realward.families.car.tuning.samples import with_samples
from realward.families.car.tuning.scenes import Scenes
from realward.families.car.tuning.settings import Recipe, TuneSettings
from realward_hardware.errors import InputError
from realward_hardware.vlm import anchors
from realward_hardware.vlm.question import Situation, situation
from realward_hardware.vlm.replies import parse
from realward_policies.vlm import DEFAULT_CLIP, DEFAULT_VLM, tuned
from realward_policies.vlm import clip as alignment
from realward_policies.vlm import vlm as driver
from realward_sim.driving.task import DrivingTask

SMALL = [
    *("scenes=6", "held_out_scenes=3", "untuned_scenes=2", "drive_seconds=1", "picture_size=64"),
    *("task.towns=1", "task.routes_per_town=1", "task.route_length=50", "task.vehicles=2"),
    "threads=1",
]
RECIPES = {
    "vlm": ["vlm.layers=1", "vlm.vision_layers=1", "vlm.epochs=1"],
    "clip": ["clip.vision_layers=1", "clip.epochs=1"],
}
# They differ only in their pictures.
LEFT, RIGHT = scene(aside=2.0), scene(aside=-2.0, signal=(9, 0, 0, 1, 0))
PAIR = Scenes([situation(LEFT, 64), situation(RIGHT, 64)], np.array([(1.5, 0.35), (-4.5, -0.07)]))
SIX = Scenes(PAIR.situations * 3, np.tile(PAIR.actions, (3, 1)))


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    names = {"vlm": DEFAULT_VLM, "clip": DEFAULT_CLIP}
    return {k: str(tiny_model(name, tmp_path_factory.getbasetemp())) for k, name in names.items()}


@pytest.fixture(scope="module")
def folders(bases, tmp_path_factory):
    made = {kind: tmp_path_factory.mktemp("tuned") / kind for kind in bases}
    for kind, folder in made.items():
        words = [f"kind={kind}", f"base={bases[kind]}", *SMALL, *RECIPES[kind]]
        assert realward("tune", *words, f"out={folder}") == 0
    return made


def recipe(layers, epochs):
    cut = layers and 1
    return Recipe(
        vision_layers=cut, layers=layers, rank=16, epochs=epochs, batch_size=2, learning_rate=0.01
    )


def write_record(folder, kind, bases, layers):
    record = {"kind": kind, "base": bases[kind], "picture_size": 64, "prompt": "{speed}"}
    (folder / tuned.RECORD).write_text(json.dumps(record | {"vision_layers": layers and 1}))


@pytest.mark.slow
def test_the_real_smolvlm_still_sees_in_sixteen_tokens():
    model = driver.VisionLanguageModel(picture_size=256)
    model.template = "What colour is this image? One word."
    colours = ("green", "blue")
    seen = [Situation(Image.new("RGB", (256, 256), colour), 0, 0, False) for colour in colours]
    assert (model.encode(seen)["input_ids"] == model.model.config.image_token_id).sum() == 2 * 16
    for colour, reply in zip(colours, model.answer(seen), strict=True):
        assert colour in reply.text.lower() and reply.problem == "unparsable"


@pytest.mark.slow
def test_the_real_siglip_gives_its_own_probabilities(monkeypatch):
    texts = ["a plain red square", "a plain blue square", "a photo of a dog"]
    monkeypatch.setattr(anchors, "texts", lambda context: texts)
    model, image = alignment.ActionAlignment(), Image.new("RGB", (224, 224), "blue")
    (ours,) = model.answer([Situation(image, 0, 0, False)])
    inputs = model.processor(text=texts, images=image, padding="max_length", return_tensors="pt")
    theirs = model.model(**inputs).logits_per_image[0].float().log_softmax(dim=0)
    assert ours.argmax() == 1
    assert np.log(ours) == pytest.approx(theirs.numpy(), abs=0.3)


@pytest.mark.parametrize("layers", [2, None])
@pytest.mark.slow
def test_a_vlm_learns_replies_from_the_picture_and_its_adapter_keeps_them(bases, tmp_path, layers):
    model = driver.VisionLanguageModel(bases["vlm"], picture_size=64)
    model.template = "{speed}"
    vlm.tune(model, SIX[:5] if layers else PAIR, recipe(layers, 60), tmp_path)
    write_record(tmp_path, "vlm", bases, layers)
    left, right = driver.load(model=bases["vlm"], adapter=str(tmp_path))([LEFT, RIGHT])
    assert (left["text"].strip(), right["text"].strip()) == ("+1.5 +20", "-4.5 -4")
    assert right["speed_cap"] == 0


@pytest.mark.parametrize("layers", [1, None])
def test_a_clip_model_learns_anchors_from_the_picture(bases, tmp_path, layers):
    model = alignment.ActionAlignment(bases["clip"], picture_size=64)
    clip.tune(model, PAIR, recipe(layers, 40), tmp_path)
    write_record(tmp_path, "clip", bases, layers)
    table = np.array(
        [a["probabilities"] for a in alignment.load(model=str(tmp_path))([LEFT, RIGHT])]
    )
    assert table.sum(axis=1) == pytest.approx(1)
    assert (table[[0, 1], PAIR.anchors] > 0.8).all()


def test_tune_writes_a_teacher_its_scores_and_a_report(folders):
    for kind, figure in (("vlm", "agreement"), ("clip", "top_1")):
        metrics = result_of(folders[kind])["metrics"]
        controls = ("", "untuned_", "blank_", "shuffled_", "commonest_")
        assert all(0 <= metrics[control + figure] <= 1 for control in controls)
        page = (folders[kind] / "report.html").read_text()
        assert page.count("expert: ") == 3 and "rule-based driver" in page
    model = driver.VisionLanguageModel(str(folders["vlm"]))
    assert (model.size, model.template) == (64, "{speed} m/s, {command}")


def test_held_out_scenes_come_from_other_towns(monkeypatch):
    settings, towns = typed(TuneSettings, composition.compose("tune", Keys.parse(SMALL))), []
    task, make = DrivingTask(settings.task, settings.robot, CPU), scenes.DrivingEnv

    def noting(trips, *rest):
        towns.append({trip.road_map.name for trip in trips})
        return make(trips, *rest)

    monkeypatch.setattr(scenes, "DrivingEnv", noting)
    counts = [len(scenes.collect(task, settings, held_out=each)) for each in (False, True)]
    assert counts == [6, 3] and towns[0].isdisjoint(towns[1])


def test_replies_are_scored_as_by_hand():
    found = scores.of_replies([parse(t) for t in ("2 30", "-5 4", "hello", "nan 0")], SIX[:4])
    expected = {"parse_rate": 0.5, "agreement": 0.25, "longitudinal_agreement": 0.5}
    expected |= {"acceleration_error": 0.5, "unparsable": 1, "not_finite": 1, "out_of_range": 0}
    assert {name: found[name] for name in expected} == expected


def test_the_commonest_anchor_is_that_of_the_command_and_speed_bin():
    slow, fast = situation(scene(speed=1), 32), situation(scene(speed=9), 32)
    go, brake = (1.0, 0.0), (-1.0, 0.0)
    training = Scenes([slow, slow, slow, fast], np.array([go, go, go, brake]))
    held_out = Scenes([slow, fast, fast, fast], np.array([go, brake, brake, go]))
    found = scores.anchor_baselines(training, held_out)
    assert (found["commonest_top_1"], found["commonest_mean_rank"]) == (0.75, 1.25)
    assert scores.reply_baselines(training, held_out) == {
        "commonest_agreement": 0.5,
        "commonest_by_prompt_agreement": 0.75,
    }


def test_a_reply_is_escaped_in_the_report():
    page = with_samples("<details>", PAIR, {"tuned": [parse("<script>{{ 7 * 7 }}</script>")]})
    assert "&lt;script&gt;{{ 7 * 7 }}" in page and "<script>" not in page


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["picture_size=100"], "multiple of 64"),
        (["vlm.layers=3"], "vlm.layers=3"),
        (["vlm.vision_layers=3"], "vision_layers=3"),
        (["scenes=200000", "picture_size=512"], "limit is 8"),
        (["base=./nowhere"], "no such folder"),
        (["kind=clip"], "not a CLIP-style model"),
        (["robot=go2"], "robot=car"),
    ],
)
def test_tune_refuses(bases, refused, words, cause):
    own = RECIPES["clip" if "kind=clip" in words else "vlm"]
    assert cause in refused("tune", f"base={bases['vlm']}", *SMALL, *own, *words)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (tuned.RECORD, {"picture_version": 0}, "Tune it again"),
        (tuned.RECORD, {"kind": "vlm"}, "holds a tuned vlm"),
        (tuned.RECORD, {"picture_size": 10**9}, "picture_size"),
        (tuned.RECORD, b"{", "not JSON"),
        (tuned.RECORD, None, "no teacher.json"),
        (tuned.ADAPTER, None, "no adapter_model"),
        (tuned.ADAPTER, b"cut short", "Cannot load the adapter"),
        (tuned.ANCHORS, b"cut short", "anchors.safetensors"),
    ],
)
def test_a_damaged_folder_is_refused(folders, tmp_path, name, content, cause):
    path = shutil.copytree(folders["clip"], tmp_path / "copy") / name
    if isinstance(content, dict):
        content = json.dumps(json.loads(path.read_text()) | content).encode()
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        alignment.ActionAlignment(str(path.parent))


def test_a_model_is_not_run_with_the_wrong_size_or_adapter(bases, folders, tmp_path):
    with pytest.raises(InputError, match="tuned on pictures of 64 px"):
        driver.VisionLanguageModel(str(folders["vlm"]), picture_size=128)
    other = shutil.copytree(folders["vlm"], tmp_path / "other")
    shutil.copy(folders["clip"] / tuned.ADAPTER, other)
    with pytest.raises(InputError, match="another model"):
        driver.VisionLanguageModel(bases["vlm"], str(other))


def test_a_mistyped_folder_is_not_looked_for_on_the_hub(tmp_path):
    (tmp_path / "runs").mkdir()
    with pytest.raises(InputError, match="no such folder"):
        driver.VisionLanguageModel("runs/vlm")


def test_pickled_weights_and_a_models_own_code_are_never_loaded(bases, tmp_path):
    folder = shutil.copytree(bases["clip"], tmp_path / "model")
    weights = alignment.ActionAlignment(str(folder)).model.state_dict()
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").rename(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="safetensors"):
        alignment.ActionAlignment(str(folder))

    (tmp_path / "model.safetensors").rename(folder / "model.safetensors")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="custom code"):
        alignment.ActionAlignment(str(folder))
    assert not (tmp_path / "ran").exists()


def test_a_vlm_that_cannot_drive_is_refused_as_a_teacher(bases):
    with pytest.raises(InputError, match="no usable answer to 8 trial questions"):
        driver.load(must_drive=True, model=bases["vlm"], picture_size=64)
