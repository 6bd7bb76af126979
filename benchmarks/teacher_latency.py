"""Training steps a second of experiment=found_rl with each kind of teacher, in turns.

python benchmarks/teacher_latency.py [VLM] [device=cuda]

VLM is a folder from `realward tune`, or a model's name. The trainer and each model have a thread.
"""

import statistics
import sys
import time

from timing import arguments, training_of

from realward.training.loop import Training

ROUNDS, SECONDS = 3, 5.0  # of each turn
QUICK = "expert, latency=0"
# One learning rate and one weight of each loss throughout, and few towns to generate.
BASE = ["experiment=found_rl", "threads=1", "task.towns=8", "algo.vmr.end_steps=10000000"]


def contender(*words: str, blocking: bool = False) -> Training:
    training = training_of(*BASE, *words, *arguments(sys.argv[1:])[1])
    training.teachers.__enter__()
    if blocking:  # what Found-RL avoids: every step waits for its answers
        teacher = training.teachers.members["teacher"]
        teacher.collect = lambda: teacher.read(teacher.service.wait())
    training.learner.iterate(0.0)
    return training


def turn(training: Training) -> float:
    """Afterwards its model finishes what is queued, so that it cannot slow the next turn."""
    for _ in range(2):  # the model is busy from the start
        training.learner.iterate(0.0)
    steps, began = training.env_steps, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < SECONDS:
        training.learner.iterate(0.0)
    if training.experiment.teacher.kind == "vlm":
        service = training.teachers.members["teacher"].service
        while (now := service.statistics()).queue_depth + now.in_flight:
            time.sleep(0.05)
    return (training.env_steps - steps) / elapsed


def main() -> None:
    contenders = {
        "none": contender("teacher=none"),
        QUICK: contender("teacher.latency=0"),
        "expert, latency=2": contender("teacher.latency=2"),
        "expert, latency=2, blocking": contender("teacher.latency=2", blocking=True),
    }
    if models := arguments(sys.argv[1:])[0]:
        contenders["vlm"] = contender("teacher=vlm", f"teacher.model={models[0]}")
    rates = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, training in contenders.items():
            rates[name].append(turn(training))
    for name, training in contenders.items():
        training.teachers.__exit__()
        rate, found = statistics.median(rates[name]), training.teachers.metrics()
        print(
            f"{name:<28} {rate:>6,.0f} steps/s {rate / statistics.median(rates[QUICK]):>5.0%} "
            f"({min(rates[name]):,.0f} to {max(rates[name]):,.0f}); "
            f"{found['teacher_answers'] / training.env_steps:.2%} of steps answered"
        )


if __name__ == "__main__":
    main()
