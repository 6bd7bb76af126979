# Any single-agent task of Isaac Lab with continuous actions.
kind: isaaclab
id: ???                       # such as Isaac-Cartpole; for your own, add plugins=[isaaclab:MODULE]
actor_group: policy           # the observation group that the actor sees
critic_group: null            # default: critic if the task has one, else the actor's
action_limit: 100.0           # for actions that the task leaves unbounded
eval_envs: 64                 # worlds that `eval` builds; training scores in its own
options: {}                   # numbers, switches and null: +task.options.episode_length_s=10
