"""Runs the benchmarks one after another, each beside its peer. `make bench` calls this.

    python benchmarks/run.py [NAME ...] [KEY=VALUE ...]

Without a name it runs them all. Keys such as device=cuda go to each. The exit status is 1 if one
failed, and otherwise 2 if one could not run for want of its peer.
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent
MJLAB_PYTHON = Path(os.environ.get("MJLAB", HERE.parent / ".venv-mjlab"), "bin", "python")
RELEASE = Path(os.environ.get("RELEASE", HERE.parent / ".release"))
BENCH_EXTRA = "make install EXTRAS=bench"
MACHINE_KEYS = ("device=", "threads=")
REMEDIES = {
    "l2f": f"{BENCH_EXTRA}, which builds it for up to ten minutes",
    "mjlab": "make bench-mjlab",
    "release": "make bench-release",
    "rclpy": "source your ROS 2, or make install ROS=ros",
}


@dataclass(frozen=True)
class Benchmark:
    summary: str
    peers: tuple[str, ...] = ()  # modules
    words: tuple[str, ...] = ()
    trains: bool = True  # or else it runs a bundle, and takes no device or threads


# By the name of the script.
BENCHMARKS = {
    "against_release": Benchmark("training time, memory and scores against 0.1.0", ("release",)),
    "quadrotor_dynamics": Benchmark("bare dynamics against l2f", ("l2f",)),
    "legged_steps": Benchmark("Go2 environment steps against EnvPool's Go1", ("envpool",)),
    "driving_steps": Benchmark(
        "vehicle updates against highway-env and EnvPool", ("highway_env", "envpool")
    ),
    "sac_updates": Benchmark("SAC updates against Stable-Baselines3", ("stable_baselines3",)),
    "ppo_samples": Benchmark("PPO samples against rsl_rl", ("rsl_rl",)),
    "mjlab_steps": Benchmark("Go2 training steps against mjlab's Go1", ("mjlab",)),
    "time_to_score": Benchmark(
        "time until a Go2 walks, against rsl_rl and Stable-Baselines3",
        ("rsl_rl", "stable_baselines3"),
    ),
    "workers": Benchmark("two workers against one", words=("2", "250000", "experiment=go2")),
    "teacher_latency": Benchmark("training with a slow teacher against a quick one"),
    "ros_latency": Benchmark(
        "the Go2's nodes against a bare rclpy round trip", ("rclpy",), trains=False
    ),
    "control_period": Benchmark(
        "the car's control period with a faulty adviser against a sound one",
        ("rclpy",),
        trains=False,
    ),
    "viewer": Benchmark("the time to its page, and its frames against real time", trains=False),
    "video": Benchmark("the time that a 20 s video takes, against its length", trains=False),
    "phases": Benchmark("where four training loops spend their time"),
}


def is_installed(peer: str) -> bool:
    apart = {"mjlab": MJLAB_PYTHON, "release": RELEASE / "realward"}
    return apart[peer].exists() if peer in apart else find_spec(peer) is not None


def main(words: list[str]) -> int:
    names, keys = [w for w in words if "=" not in w], [w for w in words if "=" in w]
    if unknown := [name for name in names if name not in BENCHMARKS]:
        listing = "".join(f"\n  {name:<20} {b.summary}" for name, b in BENCHMARKS.items())
        print(f"There is no benchmark {unknown[0]!r}. There are:{listing}", file=sys.stderr)
        return 2
    environment = {"GOMP_SPINCOUNT": "5000"} | os.environ  # as the realward command sets it
    absent, failed = [], []
    for name in names or BENCHMARKS:
        benchmark = BENCHMARKS[name]
        if missing := [peer for peer in benchmark.peers if not is_installed(peer)]:
            absent += [
                f"{name} did not run: {peer} is missing. Run: {REMEDIES.get(peer, BENCH_EXTRA)}"
                for peer in missing
            ]
            continue
        print(f"\n== {name}: {benchmark.summary}", flush=True)
        own = [key for key in keys if benchmark.trains or not key.startswith(MACHINE_KEYS)]
        if own != keys:
            print("The nodes run a bundle on one CPU thread, whatever the keys.", flush=True)
        command = [sys.executable, HERE / f"{name}.py", *benchmark.words, *own]
        if status := subprocess.run(command, env=environment, check=False).returncode:
            failed.append(f"{name} failed, with exit status {status}.")
    for line in absent + failed:
        print(line, file=sys.stderr)
    return 1 if failed else 2 if absent else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
