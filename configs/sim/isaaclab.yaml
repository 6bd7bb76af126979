# Isaac Lab 2.3 or 3.0, without a window. Realward must be installed in its environment.
kind: isaaclab
physics: null                 # 3.0: a preset such as newton_mjwarp or physx; default: the task's
presets: []                   # 3.0: the task's other presets
final_observation: true       # 3.0: have it observe before a reset; some direct tasks cannot
cameras: false                # 2.3 needs this for a task with cameras
verbose: false                # show its tables of terms
