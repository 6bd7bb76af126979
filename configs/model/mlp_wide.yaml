# A feed-forward actor for legged robots.
kind: network
hidden: [128, 128]
activation: silu
