# A feed-forward actor.
kind: network
hidden: [64, 64]
activation: tanh              # or relu, elu
