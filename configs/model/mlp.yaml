# A feed-forward actor.
kind: network
hidden: [64, 64]
activation: silu              # or relu, elu, tanh
