# A small feed-forward actor.
kind: network
hidden: [32, 32]
activation: silu
