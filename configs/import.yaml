network: ???                  # an ONNX file; or TorchScript, which is code: only if you trust it
config: ???                   # Isaac Lab's IO_descriptors.yaml or env.yaml, unitree_rl_lab's
                              # deploy.yaml, or rl_sar's config.yaml (with ../base.yaml)
robot: null                   # needed: go2, g1, or quadruped with robot.model=FILE. To replace the
                              # config's values: robot.stiffness=, robot.damping=, task.commands.KEY=
out: null                     # the bundle folder; default: a new one under runs/
joint_order: null             # for env.yaml: physx, newton, or the simulator's [names].
                              # For deploy.yaml and your own robot: the motors' [names]
history_order: null           # for IO_descriptors.yaml of Isaac Lab 3: term or time
base_body: null               # for env.yaml: the base's name, if it has an unusual one
c: auto                       # true: C or an error; false: none; auto: C, or a note on why not
seed: 0                       # of the world in which each format is checked
