# One action within its limits, to which the learner adds its own noise.
kind: deterministic
