# Nobody suggests actions. Every kind of teacher has this `clip` section, for algo.clip_bonus.
kind: none
clip:
  model: null                 # a folder from `realward tune`, or a CLIP-style model's name or folder
  device: cpu
  picture_size: null          # px; default: the model's
  service:                    # the keys are explained in expert.yaml
    batch_size: 8
    batch_timeout: 0.01
    queue_size: 8
    deadline: 300
    threads: 1
    niceness: 10
    workers: 1
