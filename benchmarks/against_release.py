"""Training time, peak memory and scores against release 0.1.0, which `make bench-release` installs.

    python benchmarks/against_release.py [EXPERIMENT ...] [seeds=101,102,103] [KEY=VALUE ...]

The two take turns on each seed, each with its own recipe, and each policy is then rehearsed.
With share=0.05, each trains for that share of its steps. The time is then scaled up to a whole
run, and nothing is scored. Other keys, such as threads=1, go to both trainers.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from realward.experiment.composition import compose
from realward.experiment.keys import Keys

ROOT = Path(__file__).parent.parent
RELEASE = Path(os.environ.get("RELEASE", ROOT / ".release"))
# The metrics that are shown of training's evaluation, and of the rehearsal.
FLIGHT = ("survival_rate", "final_error", "hover_error", "tracking_error")
METRICS = {
    "quadrotor_l2f": FLIGHT,
    "quadrotor": FLIGHT,
    "go2": ("velocity_error", "yaw_rate_error", "fall_rate"),
    "carl": ("driving_score", "route_completion"),
}


@dataclass(frozen=True)
class Version:
    name: str
    configs: Path
    environment: dict[str, str]

    def command(self, folder: Path, verb: str, *keys: str) -> tuple[dict, float]:
        """A verb's result.json, and its peak memory in GB."""
        words = [Path(sys.executable).with_name("realward"), verb, *keys, f"out={folder}"]
        with tempfile.TemporaryFile("w+") as log:
            child = subprocess.Popen(words, env=self.environment, stdout=log, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            if not (folder / "result.json").exists():  # a failed rehearsal still writes one
                log.seek(0)
                sys.exit(f"{self.name}: {verb} ended with {child.returncode}.\n{log.read()}")
        unit = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss, in bytes
        return json.loads((folder / "result.json").read_bytes()), usage.ru_maxrss * unit / 1e9

    def steps(self, experiment: str) -> int:
        recipe = self.configs / "experiment" / f"{experiment}.yaml"
        steps = yaml.safe_load(recipe.read_bytes())["steps"]
        if isinstance(steps, int):
            return steps
        return compose("train", Keys.of({"experiment": experiment}))["steps"]  # the learner's


def scores(result: dict, experiment: str) -> str:
    found = result["metrics"]
    verdict = "FAILED" if result["failures"] else "passed"
    shown = [f"{name} {found[name]:.3f}" for name in METRICS.get(experiment, ()) if name in found]
    return ", ".join([*shown, verdict])


def trial(version: Version, experiment: str, share: float, keys: list[str]) -> tuple[float, float]:
    """Prints one run, and gives its seconds of training and its peak memory."""
    keys, steps = [f"experiment={experiment}", *keys], version.steps(experiment)
    if share < 1:
        keys += [f"steps={round(share * steps)}", "eval_episodes=2"]
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        trained, peak = version.command(run, "train", *keys)
        seconds = trained["metrics"]["train_seconds"]
        if share < 1:
            seconds *= steps / trained["metrics"]["env_steps"]
        print(f"  {version.name:<8} {seconds:>7.1f} s {peak:>5.2f} GB", flush=True)
        if share == 1:
            print(f"    evaluation: {scores(trained, experiment)}", flush=True)
            rehearsed, _ = version.command(Path(folder, "rehearsal"), "rehearse", f"policy={run}")
            print(f"    rehearsal:  {scores(rehearsed, experiment)}", flush=True)
    return seconds, peak


def main() -> None:
    names = [word for word in sys.argv[1:] if "=" not in word]
    given = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
    seeds, share = given.pop("seeds", "101,102,103").split(","), float(given.pop("share", 1))
    keys = [f"{key}={value}" for key, value in given.items()]
    old = Version(
        "0.1.0", RELEASE / "realward/configs", os.environ | {"PYTHONPATH": str(RELEASE.resolve())}
    )
    new = Version("present", ROOT / "configs", dict(os.environ))
    for experiment in names or METRICS:
        speeds, memories = [], []
        for seed in seeds:
            print(f"{experiment}, seed {seed}", flush=True)
            before, now = (trial(v, experiment, share, [f"seed={seed}", *keys]) for v in (old, new))
            speeds.append(before[0] / now[0])
            memories.append(now[1] / before[1])
        print(
            f"{experiment}: {statistics.median(speeds):.2f} times as fast ({min(speeds):.2f} to "
            f"{max(speeds):.2f}), in at most {max(memories):.2f} times the memory",
            flush=True,
        )


if __name__ == "__main__":
    main()
