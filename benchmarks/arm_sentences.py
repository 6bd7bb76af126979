"""How often the arm moves for sentences that it should obey, and for those that it should not.

    python benchmarks/arm_sentences.py [POLICY] [SENTENCES.yaml]

Each sentence gets one episode, on a layout of its own. The file lists them by skill, and under any
other heading those to hold still for; {} stands for the target's colour and shape.
"""

import dataclasses
import sys
from pathlib import Path

import torch
import yaml

from realward.artifacts import sources
from realward.artifacts.sources import BundleController
from realward_hardware.bundle import Bundle
from realward_sim.arm.layouts import Layout, Layouts
from realward_sim.arm.settings import SKILLS, Skill
from realward_sim.arm.task import ArmTask
from realward_sim.interfaces import Controller

CPU, FIRST_LAYOUT = torch.device("cpu"), 900_000


class Script(Layouts):
    """Layouts that are told one of the sentences each."""

    def __init__(self, task: ArmTask, sentences: list[str], skill: Skill) -> None:
        super().__init__(task.stage.model, task.stage.settings, task.stage.robot.mounted)
        self._sentences, self._skill, self._plain = sentences, skill, self._settings

    def draw(self, seed: int, skill: Skill | None = None) -> Layout:
        self._settings = self._plain.model_copy(update={"sentence": "{colour} {shape}"})
        layout = super().draw(seed, self._skill)
        sentence = self._sentences[seed % len(self._sentences)]
        return dataclasses.replace(layout, instruction=sentence.replace("{}", layout.instruction))


def score(task: ArmTask, policy: Controller, sentences: list[str], kind: str) -> dict[str, float]:
    task.stage.layouts = Script(task, sentences, next((s for s in SKILLS if s == kind), "lift"))
    return task.evaluate(policy, len(sentences), FIRST_LAYOUT).metrics


def main(policy: str = "so101", file: str = str(Path(__file__).with_suffix(".yaml"))) -> None:
    torch.set_num_threads(1)
    source = sources.find_policy(policy)
    task = source.experiment.make_task(CPU)
    assert isinstance(task, ArmTask) and isinstance(source.content, Bundle)
    policies = {
        "as shipped": source.controller(task.spec, CPU),
        "network alone": BundleController(source.content, CPU),
    }
    names = ("arm_moved_rate", "named_moved_rate", "success_rate")
    print("| Sentences | Count | Policy |", " | ".join(names), "|")
    for kind, sentences in yaml.safe_load(Path(file).read_text("utf-8")).items():
        for label, controller in policies.items():
            metrics = score(task, controller, sentences, kind)
            rates = [f"{metrics[name]:.3f}" for name in names[: 3 if kind in SKILLS else 2]]
            print(f"| {kind} | {len(sentences)} | {label} |", " | ".join(rates), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
