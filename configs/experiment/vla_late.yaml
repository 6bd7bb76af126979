# @package _global_
# Fine-tunes the arm's policy for chunks that come about 200 ms late, to servos that lag.
defaults:
  - vla_grpo
  - _self_

init: so101
steps: 2800000
algo:
  min_delay: 5
  max_delay: 7
  final_rate_share: 0.1
task:
  randomise:
    servos:
      delay: [0, 0.06]
      damping_gain: [0.8, 1.3]
      friction: [0.03, 0.1]
