# A small convolutional encoder per camera, and a frozen sentence encoder. It trains on a CPU.
kind: vla_small
hidden: [256, 256, 256]       # the head, which both backbones share
activation: silu
knots: [0, 5, 10, 15, 23]     # the steps of a chunk that have tokens
decision_steps: 8
bins: 256
span: 1.2                     # rad: the most that a joint's token moves it
spread: [0.02, 0.02, 0.025, 0.03, 0.02, 0.08]   # rad: of a token at temperature 1; init= sets its own
width: 32                     # channels of the convolutions
locator: [192, 192]           # from keypoints to offsets
free_features: 16             # for what the landmarks do not tell; used if the backbone is tuned
