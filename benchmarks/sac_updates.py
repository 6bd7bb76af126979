"""SAC updates a second against Stable-Baselines3, with equal networks and batch, in turns.

GOMP_SPINCOUNT=5000 python benchmarks/sac_updates.py THREADS [ID]

An update is one step each of the critics, the actor, the temperature and the target networks.
"""

import sys

import torch
from stable_baselines3 import SAC
from timing import rates

from realward import composition
from realward.training import Training
from realward.workflows.train import settings_of

FILL_STEPS, UPDATES = 1000, 10
PEER = "Stable-Baselines3"


def weights(*modules: torch.nn.Module) -> int:
    return sum(weight.numel() for module in modules for weight in module.parameters())


def main() -> None:
    threads, name = sys.argv[1], sys.argv[2] if sys.argv[2:] else "Pendulum-v1"
    words = ["experiment=sac_pendulum", f"task.id={name}", f"threads={threads}"]
    experiment = settings_of(composition.compose("train", words))[0]
    ours, batch_size = Training(experiment).learner, experiment.algo.batch_size
    for _ in range(FILL_STEPS):
        ours.collect()
    peer = SAC("MlpPolicy", name, learning_starts=FILL_STEPS, device="cpu").learn(FILL_STEPS)
    if weights(peer.actor, peer.critic) != weights(ours.actor, ours.critics):
        sys.exit("The networks differ in size.")

    def our_updates() -> int:
        for number in range(UPDATES):
            ours.update(number)
        return UPDATES

    def peer_updates() -> int:
        peer.train(UPDATES, batch_size)
        return UPDATES

    found = rates({PEER: peer_updates, "Realward": our_updates}, rounds=9)
    for contender, rate in found.items():
        print(f"{contender:<20} {rate:>6.1f} updates/s {rate / found[PEER]:>6.2f} times {PEER}")


if __name__ == "__main__":
    main()
