defaults:                     # as in training, unless you set GROUP=NAME or GROUP.KEY=VALUE
  - _self_
  - task: _as_trained
  - robot: _as_trained
  - sim: _as_trained

policy: ???                   # a pretrained name, a bundle folder, a checkpoint, expert, MODULE:CLASS,
                              # or a run folder, whose newest checkpoint is followed as it trains
# experiment=NAME shows that experiment's task, robot and sim. A controller of your own needs it.
log: null                     # an MCAP recording to play instead; policy= then only names its robot
host: 127.0.0.1               # 0.0.0.0 lets anyone on the network watch and use the page
port: 8080                    # 0 picks a free one
shadows: true                 # false draws faster, in a browser that has no GPU
seed: 0                       # the number of the first world
moved: null                   # where an input file of the policy is now, if it was too large to keep
fit: null                     # the output of identify: show that robot
device: cpu                   # or cuda, cuda:N
threads: 1                    # CPU threads; one world seldom gains from more
plugins: []                   # modules to import, that register your own kinds
