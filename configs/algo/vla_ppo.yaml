# VLA-RL: PPO with critic warm-up, a curriculum and a process reward.
kind: vla_ppo
num_envs: 128                 # episodes in an iteration
temperature: 1.5
max_delay: 8                  # steps by which an episode's chunks may come late
min_delay: 0                  # and by which they must
discount: 0.99                # per decision
gae_lambda: 0.95
clip: 0.2
value_clip: 0.2
epochs: 2
minibatch_episodes: 64
learning_rate: 1.0e-4
final_rate_share: 0.3         # it falls in a straight line
tune_backbone: auto           # auto: only SmolVLM's LoRA
backbone_learning_rate: 1.0e-5
max_gradient_norm: 1.0
critic: [256, 256]
critic_learning_rate: 1.0e-3
critic_epochs: 4
warm_up: 5                    # iterations that train only the critic and the process reward
curriculum: 1.0               # the lower, the more the hardest skill is drawn; null: evenly
process_reward:
  weight: 0.02                # per decision, beside 1 for success; 0 turns it off
  gripper_change: 0.15        # rad between two decisions, that ends a segment
  slow_share: 0.25            # of an episode's top speed, below which a frame may be a keyframe
  lead: 2                     # decisions up to a keyframe that are labelled positive
  hidden: [128, 128]
  updates: 100                # per warm-up iteration
  learning_rate: 1.0e-3
