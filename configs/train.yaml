defaults:                     # choose with GROUP=NAME (see `realward list`); adjust with GROUP.KEY=
  - _self_
  - task: quadrotor
  - robot: crazyflie
  - sim: auto
  - algo: ppo
  - model: mlp
  - head: auto
  - features: quadrotor
  - teacher: none
  - experiment: quadrotor     # sets the groups above, and any key below
  - override hydra/job_logging: none

out: null                     # the run folder; default: a new one under runs/
resume: null                  # a run folder or a checkpoint to continue from
moved: null                   # with resume: where an input that was too large to keep is now
init: null                    # a run, bundle or pretrained name whose weights to start from
fit: null                     # the output of identify: randomisation is centred on that robot.
                              # It starts from a pretrained policy that suits, unless init= is given
dataset: null                 # for vla_sft: a LeRobot dataset to learn from
name: null                    # default: the experiment's
seed: 0
steps: ${scaled:1000000,1024}  # environment steps, rounded up to a whole iteration
device: cpu                   # or cuda, cuda:N. On a GPU, sized:CPU,GPU gives its second, untuned
                              # value, and scaled:N,WORLDS is N for every WORLDS of algo.num_envs
threads: null                 # CPU threads; default: every core, or OMP_NUM_THREADS
precision: auto               # bfloat16 products in training, on a CPU where they pay; or float32.
                              # tf32: faster products on a GPU, which no GPU has run yet
cuda_graph: false             # PPO replays each step as CUDA graphs, which no GPU has run yet
checkpoint_every: ${scaled:2000000,1024}  # environment steps
keep_checkpoints: 3           # the newest
eval_episodes: 500            # in the final evaluation
nan_guard:                    # stop once NaN resets exceed `rate` per step by `burst`
  burst: 100
  rate: 1.0e-4
plugins: []                   # modules to import, that register your own kinds
wandb:                        # also log to Weights & Biases; needs the wandb extra
  project: null               # naming one turns it on
  entity: null
  group: null
  mode: online                # or offline, to upload later with `wandb sync`

# Hydra's own settings: Realward keeps the run folders itself.
hydra:
  output_subdir: null
