defaults:                     # as in training, unless you set GROUP=NAME or GROUP.KEY=VALUE
  - _self_
  - task: _as_trained
  - robot: _as_trained
  - sim: _as_trained

policy: ???                   # a run folder, a checkpoint, a bundle folder, a pretrained name, expert,
                              # or MODULE:CLASS for a controller of your own
# experiment=NAME scores on that experiment's task, robot and sim. A controller of your own needs it.
moved: null                   # where an input file of the policy is now, if it was too large to keep
out: null                     # default: a new folder under runs/
seed: 0                       # no seed gives worlds that training drew
fit: null                     # the output of identify: score on that robot
episodes: null                # default: all of task.routes, or the experiment's eval_episodes
sequence_length: null         # steps per observation; a policy without sequences holds its action
fas: false                    # also the Frequency-Averaged Score, over lengths from 1 to 30
fas_range: null               # the returns that count as 0 and 1 in it; default: the task's
video: false                  # true: write video.mp4, of a typical episode and the worst
device: cpu                   # or cuda, cuda:N
threads: null                 # CPU threads; default: every core, or OMP_NUM_THREADS
plugins: []                   # modules to import, that register your own kinds
