network: ???                  # an ONNX or TorchScript file
config: ???                   # Isaac Lab's IO_descriptors.yaml or env.yaml, the deploy.yaml of
                              # unitree_rl_lab or unitree_rl_mjlab, a config under unitree_rl_gym's
                              # deploy/, or rl_sar's config.yaml (with ../base.yaml)
robot: null                   # needed: go2, g1, or quadruped with robot.model=FILE. For a G1 policy
                              # with arms, add robot.model=g1_29dof.urdf to g1. To replace the
                              # config's values: robot.stiffness=, robot.damping=, task.commands.KEY=
out: null                     # the bundle folder; default: a new one under runs/
joint_order: null             # for env.yaml and unitree_rl_gym: physx, newton, or the simulator's
                              # [names]. For deploy.yaml and your own robot: the motors' [names]
history_order: null           # for IO_descriptors.yaml of Isaac Lab 3: term or time
base_body: null               # for env.yaml: the base's name, if it has an unusual one
terms: null                   # for a fork of unitree_rl_gym: the input, in your order, from
                              # [ang_vel,gravity,cmd,dof_pos,dof_vel,action,phase]
gait_period: null             # s, for a fork of unitree_rl_gym; default: the config's, or 0.8
clock_at_rest: null           # running or zero; default: zero if unitree_rl_mjlab wrote the network
c: auto                       # true: C or an error; false: none; auto: C, or a note on why not
episodes: 20                  # of the evaluation whose scores the bundle carries
seed: 0                       # of the world in which each format is checked
