"""Record, identify, retrain and rehearse, on a twin well outside training's default ranges.

python benchmarks/identify_loop.py crazyflie|go2 OUT [KEY=VALUE ...]

Keys go to the training. Only the log reaches it: the twin's values do not. A step whose folder
exists is not run again.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from realward import cli
from realward.rehearsal.ros import RECORDING


@dataclass(frozen=True)
class Loop:
    twin: str
    recording: str
    scoring: str
    metrics: tuple[str, ...]  # the first is the tracking error


LOOPS = {
    "crazyflie": Loop(
        "twin.changes.mass=0.042 twin.changes.lag_up=0.18 twin.changes.lag_down=0.28 "
        "twin.changes.max_thrust=0.15 twin.delay=0.02 twin.drag=0.6",
        "mission.laps=6",
        "seed=2",
        ("tracking_error", "hover_error"),
    ),
    "go2": Loop(
        "twin.joints.stiffness_gain=0.6 twin.joints.damping_gain=2.5 twin.joints.friction=0.8 "
        "twin.joints.armature=0.03 twin.delay=0.04",
        "mission=chirp mission.scale=1 twin.hanging=true",
        "seed=2 mission.episodes=20",
        ("velocity_error", "yaw_rate_error", "falls"),
    ),
}


def main() -> None:
    robot, out, keys = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
    loop = LOOPS[robot]

    def rehearse(name: str, policy: str | Path, words: str) -> dict[str, float]:
        if not (out / name).exists():
            given = [f"policy={policy}", *loop.twin.split(), *words.split(), f"out={out / name}"]
            cli.run(["rehearse", *given])  # one that misses its marks still has its metrics
        return json.loads((out / name / "result.json").read_text())["metrics"]

    def step(name: str, *words: str) -> Path:
        if not (out / name).exists() and cli.run([*words, f"out={out / name}"]):
            sys.exit(1)
        return out / name

    def show(name: str, policy: str | Path) -> float:
        metrics = rehearse(f"score-{name}", policy, loop.scoring)
        print(name, {key: metrics[key] for key in loop.metrics}, flush=True)
        return metrics[loop.metrics[0]]

    before = show("default", robot)
    rehearse("log", robot, f"{loop.recording} record=true")
    fit = step("fit", "identify", f"robot={robot}", f"log={out / 'log' / RECORDING}")
    run = step("train", "train", f"fit={fit}", *keys)
    after = show("retrained", step("bundle", "export", f"policy={run}"))
    print(f"{loop.metrics[0]}: {after / before:.2f} of the default policy's")


if __name__ == "__main__":
    main()
