"""On a CPU: SmolVLM fits three demonstrations, then takes a GRPO update and a PPO update.

Usage: python benchmarks/vla_smolvlm.py OUT
"""

import sys
from pathlib import Path

import torch

from realward import cli
from realward.experiment.keys import Keys
from realward.experiment.settings import seed_for
from realward.training.job import experiment_from
from realward.training.loop import Training

MODEL = ["model=vla_smolvlm", "model.pixels=64", "model.lora_layers=2", "threads=1"]
SFT = ["experiment=vla_sft", "algo.demonstrations=3", "algo.feature_noise=0", "eval_episodes=1"]
HEAD = ["algo.tune_backbone=false", "algo.batch_size=64", "algo.learning_rate=1e-3", "steps=96000"]
LORA = ["algo.batch_size=16", "algo.updates=5", "algo.learning_rate=5e-5", "steps=320"]
LORA += ["algo.backbone_learning_rate=5e-5"]
GRPO = ["experiment=vla_grpo", "algo.num_envs=12", "algo.group_size=4", "algo.max_rounds=1"]
PPO = ["experiment=vla_ppo", "algo.num_envs=2", "algo.warm_up=0"]


def built(*words: str) -> Training:
    return Training(experiment_from(Keys.parse([*MODEL, *words])))


@torch.no_grad()
def show_fit(run: Path) -> None:
    """Mean absolute error of a token, over every sixth frame that was trained on."""
    learner = built(*SFT, f"init={run}").learner
    policy, tokens = learner.policy, learner.policy.tokens
    seen = {name: rows[::6] for name, rows in learner._seen.items()}
    wanted = tokens.values[learner._tokens[::6]]

    def error(peaks: torch.Tensor) -> float:
        return round(float(((peaks - wanted) * tokens.span).abs().mean()), 4)

    def shown(channels: dict[str, torch.Tensor]) -> float:
        return error(policy.peaks({"features": policy.perceive_all(channels)}))

    order = torch.randperm(len(wanted), generator=torch.Generator().manual_seed(0))
    mixed = {k: v[order] if k.startswith("image_") else v for k, v in seen.items()}
    print(
        f"{len(learner._tokens)} frames; error in rad: {shown(seen)}; with shuffled images "
        f"{shown(mixed)}; for the median chunk {error(wanted.median(dim=0).values)}"
    )


def show_update(training: Training) -> None:
    before = {k: v.clone() for k, v in training.policy.backbone.state_dict().items()}
    metrics = training.learner.iterate(0.0)
    after = training.policy.backbone.state_dict()
    moved = sum(not torch.equal(value, after[name]) for name, value in before.items())
    print(f"{metrics}; {moved} of {len(before)} LoRA tensors changed")


def on_demonstrated_layouts(training: Training) -> Training:
    """GRPO needs groups that partly succeed, which three demonstrations give nowhere else."""
    source = training.task.make_env(3, seed_for("learner", 0))
    layouts = torch.tensor(source._new_layouts(3)).repeat_interleave(4)
    skills, collect = [skill for skill in source.skills for _ in range(4)], training.learner.collect
    training.learner.collect = lambda _, delays: collect(layouts, delays, skills)
    return training


def main() -> None:
    head, lora = (Path(sys.argv[1], name) for name in ("head", "lora"))
    for out, words in ((head, HEAD), (lora, [*LORA, f"init={head}"])):
        if not out.exists() and cli.run(["train", *MODEL, *SFT, *words, f"out={out}"]):
            sys.exit(1)
    show_fit(lora)
    start = [f"init={lora}", "algo.epochs=1"]
    show_update(built(*PPO, *start))
    cautious = ["algo.temperature=0.5", "algo.max_delay=0"]
    show_update(on_demonstrated_layouts(built(*GRPO, *start, *cautious)))


if __name__ == "__main__":
    main()
