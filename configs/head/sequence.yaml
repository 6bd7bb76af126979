# A GRU that generates a run of actions from one observation, for algo=srl.
kind: sequence
