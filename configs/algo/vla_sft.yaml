# Supervised fine-tuning. A step is one sample learned from.
kind: vla_sft
num_envs: 1                   # none is stepped
demonstrations: 18            # by the script, with the skills in turn
dataset: ${dataset}
dataset_share: 0.5            # of each batch, if there are both kinds
recording:                    # about dataset=
  unit: null                  # degrees, range or radians; default: recorded or inferred
  calibration: null           # the follower's LeRobot file
  assume_zeros: false         # take another program's dataset without a checked calibration
  cameras: {}                 # ours to the dataset's, as in +algo.recording.cameras.front=top
batch_size: 256
updates: 20                   # per iteration
learning_rate: 2.0e-3
feature_noise: 0.05           # added to the head's inputs
tune_backbone: auto           # auto: for SmolVLM, or with dataset=
backbone_learning_rate: 2.0e-4
max_gradient_norm: 1.0
grounding:                    # vla_small's pretraining on stills; skipped with init=
  scenes: 24000               # for each of its two stages
  pointing: 0.05              # share of the steps, for the heat maps
  locating: 0.75              # and for the offsets
  pointing_batch: 32
  locating_batch: 256
  learning_rate: 3.0e-3
  word_noise: 0.02            # added to the sentence's embedding
  pixel_noise: 3.0            # of 255
