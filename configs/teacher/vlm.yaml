# A vision-language model on this machine. It cannot drive until `realward tune` has taught it.
defaults:
  - expert
  - _self_

kind: vlm
model: HuggingFaceTB/SmolVLM-256M-Instruct  # a folder from `realward tune`, or a model's name or folder
adapter: null                 # the folder of a LoRA adapter for that model
device: cpu
picture_size: null            # px; default: the model's
service:
  batch_size: 8
  queue_size: 8
  niceness: 10
