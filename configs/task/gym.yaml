# Any Gymnasium environment with bounded, continuous actions.
kind: gym
id: ???                       # such as Pendulum-v1; name a package that registers it in plugins=
episode_steps: null           # the time limit; default: the environment's own, or else 1,000
options: {}                   # numbers and switches for its constructor: +task.options.g=9.81
