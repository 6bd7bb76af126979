# An environment with legged_gym's interface, which a module in plugins= has registered.
kind: legged_gym
id: ???
action_limit: 100.0           # as legged_gym's clip_actions
eval_envs: 64                 # worlds that `eval` builds; training scores in its own
