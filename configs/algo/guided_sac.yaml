# SAC for driving, with Found-RL's guidance. SAC's own keys are explained in sac.yaml.
defaults:
  - sac
  - _self_

kind: guided_sac
num_envs: 256
replay_size: 300000
updates_per_step: 12
actor_every: 2
random_steps: 0
learning_rate: 1.5e-3
final_learning_rate: 1.0e-4
discount: 0.98
target_rate: 0.02
initial_temperature: 0.005
entropy_per_action: -1.5
critic_hidden: [128, 64]

vmr:                          # Value-Margin Regularisation
  enabled: true
  margin: 0.05                # by which the teacher's action should be worth more than the one taken
  weight: 1.0
  hold_steps: 100000          # the weight then falls in a straight line,
  end_steps: 300000           # to 0 here
awag:                         # Advantage-Weighted Action Guidance
  enabled: true
  temperature: 0.2            # an action counts exp(advantage / temperature) times,
  max_weight: 20              # and at most this often
  weight: 0.01
  end_steps: null             # if set, the weight falls along a cosine to 0 here
clip_bonus:                   # Conditional Contrastive Action Alignment, by teacher.clip.model
  enabled: false
  weight: 0.01                # the most that it adds to a step's reward, or takes away
answered_share: 0.125         # of a batch is drawn from the transitions that have an answer
trusted_after: 2000           # answers; until then VMR and AWAG count by the square of the share
