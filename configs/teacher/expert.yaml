# The rule-based driver, behind the same service as a foundation model.
defaults:
  - none
  - _self_

kind: expert
latency: 0.0                  # s asleep on each batch, to stand in for a slower model
service:
  batch_size: 512             # a batch closes when it is this full,
  batch_timeout: 0.05         # or when its first request has waited this many seconds
  queue_size: 1024            # requests; a full queue drops its oldest
  deadline: 300               # s for a batch, after which the process is restarted
  threads: 1                  # in each process
  niceness: 0                 # added to the trainer's, which goes first where they share a core
  workers: 1                  # processes that share the queue
