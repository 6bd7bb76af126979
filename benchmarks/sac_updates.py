"""SAC updates a second against Stable-Baselines3, with equal networks and batch, in turns.

GOMP_SPINCOUNT=5000 python benchmarks/sac_updates.py [THREADS [ID]] [device=cuda]

An update is one step each of the critics, the actor, the temperature and the target networks.
"""

import sys

import torch
from stable_baselines3 import SAC
from timing import arguments, finish, rates, show, training_of

FILL_STEPS, UPDATES = 1000, 10
PEER = "Stable-Baselines3"


def weights(*modules: torch.nn.Module) -> int:
    return sum(weight.numel() for module in modules for weight in module.parameters())


def main() -> None:
    plain, words = arguments(sys.argv[1:])
    words += [f"{key}={value}" for key, value in zip(("threads", "task.id"), plain, strict=False)]
    training = training_of("experiment=sac_pendulum", *words)
    ours, experiment, device = training.learner, training.experiment, training.device
    for _ in range(FILL_STEPS):
        ours.collect()
    peer = SAC("MlpPolicy", experiment.task.id, learning_starts=FILL_STEPS, device=device)
    peer.learn(FILL_STEPS)
    if weights(peer.actor, peer.critic) != weights(ours.actor, ours.critics):
        sys.exit("The networks differ in size.")

    def our_updates() -> int:
        with training.arithmetic.in_use():
            for number in range(UPDATES):
                ours.update(number)
        finish(device)
        return UPDATES

    def peer_updates() -> int:
        peer.train(UPDATES, experiment.algo.batch_size)
        finish(device)
        return UPDATES

    show(rates({PEER: peer_updates, "Realward": our_updates}, rounds=9), PEER, "updates")


if __name__ == "__main__":
    main()
