defaults:                     # where the expert drives; set task.KEY=VALUE as for train
  - _self_
  - task: driving
  - robot: car

kind: vlm                     # vlm gives actions; clip gives the bonus
base: null                    # a hub name or a model's folder; default: SmolVLM-256M, or SigLIP base
out: null                     # default: a new folder under runs/. Teachers take this folder.
seed: 0
device: cpu                   # or cuda, cuda:N
threads: null                 # CPU threads; default: every core, or OMP_NUM_THREADS

picture_size: 128             # px a side; for SmolVLM a multiple of 64, and 128 is 4 tokens
prompt: "{speed} m/s, {command}"  # the VLM's; once tuned, it needs no explanation
scenes: 4000                  # to tune on
held_out_scenes: 300          # to score on, from other towns and seeds
untuned_scenes: 48            # how many of those the model also gets before tuning
drive_seconds: 60             # scenes are drawn at random from drives of this length
action_noise:                 # disturbs the car, so that scenes show recovery; labels have none
  acceleration: 1.0           # m/s², standard deviation
  steering_angle: 0.05        # rad, at a standstill; less at speed
  seconds: 1.0                # for which it stays alike

vlm:
  vision_layers: 3            # how many the vision tower keeps; null keeps all, which at 128 px
                              # lose track of where things are
  layers: 4                   # the top layers to adapt; those below run once for each scene.
                              # null adapts the whole model, which wants a GPU
  rank: 32                    # of the LoRA adapter
  epochs: 2
  batch_size: 8
  learning_rate: 1.0e-3       # at its peak
clip:                         # likewise, for the image tower
  vision_layers: 3
  layers: 1
  rank: 32
  epochs: 2
  batch_size: 16
  learning_rate: 1.0e-3
