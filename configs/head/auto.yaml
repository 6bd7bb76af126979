# The learner's usual head.
kind: auto
