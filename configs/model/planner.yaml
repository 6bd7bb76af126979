# A traffic planner, with one entry in `hidden` for each round of attention.
kind: planner
hidden: [48, 48]
activation: silu
