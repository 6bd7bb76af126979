defaults:                     # adjust with GROUP.KEY=, as in 'task.skills=[place]'
  - _self_
  - task: arm
  - robot: so101
  - sim: auto

out: null                     # the dataset goes in its dataset/; default: a new folder under runs/
episodes: 30                  # successes, with the skills in turn
video: false                  # H.264 in place of PNG; it smears the colours of small images
seed: 0
device: cpu                   # or cuda, cuda:N
threads: null                 # CPU threads; default: every core, or OMP_NUM_THREADS
