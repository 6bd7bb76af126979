# SmolVLM with LoRA. It is meant for a GPU, and is served from its run rather than exported.
kind: vla_smolvlm
hidden: [256, 256, 256]       # the head, as in vla_small
activation: silu
knots: [0, 5, 10, 15, 23]
decision_steps: 8
bins: 256
span: 1.2
spread: [0.02, 0.02, 0.025, 0.03, 0.02, 0.08]
base: HuggingFaceTB/SmolVLM-256M-Instruct   # a hub name or a folder; checkpoints leave it out
pixels: 256                   # each camera is resized to this, a multiple of 64; 256 is 16 tokens
lora_layers: null             # the top layers to adapt; null adapts all, and the vision tower
rank: 16
precision: bfloat16           # of the base; use float32 on hardware without bfloat16
rows_at_once: 16              # in one pass; gradients add up over a batch
