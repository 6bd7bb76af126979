"""Three PPO trainers on one of our tasks, each made to run an iteration at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from timing import experiment_of, finish, training_of
from torch import Tensor

from realward.experiment.settings import use_machine
from realward_policies.algorithms.ppo import PPOSettings
from realward_policies.features import VECTOR


@dataclass(frozen=True)
class Trainer:
    iterate: Callable[[], int]  # collects and learns once; returns the environment steps
    act: Callable[[Tensor], Tensor]  # from the actor's features, without exploration
    weights: int  # of the actor and the critic
    learner: Any
    device: torch.device


@dataclass(frozen=True)
class Recipe:
    """The defaults are Isaac Lab's settings for a Go2 on flat ground."""

    actor: tuple[Sequence[int], str] = ((128, 128, 128), "elu")
    critic: tuple[Sequence[int], str] = ((128, 128, 128), "elu")
    rollout_steps: int = 24
    epochs: int = 5
    minibatches: int = 4
    learning_rate: float = 1e-3
    kl: float = 0.01  # at which rsl_rl's learning rate aims
    discount: float = 0.99
    gae_lambda: float = 0.95
    entropy_weight: float = 0.01
    initial_std: float = 1.0

    @classmethod
    def like_ours(cls, name: str, words: Sequence[str]) -> "Recipe":
        experiment = experiment_of(f"experiment={name}", *words)
        algo, model = experiment.algo, experiment.model
        assert isinstance(algo, PPOSettings)
        return cls(
            actor=(model.hidden, model.activation),
            critic=(algo.critic_hidden, algo.critic_activation),
            kl=algo.max_kl / 2,  # rsl_rl backs off at twice its aim
            **algo.model_dump(include=set(cls.__annotations__)),
        )


def _count(*modules: torch.nn.Module) -> int:
    return sum(weight.numel() for module in modules for weight in module.parameters())


def realward(name: str, words: Sequence[str]) -> Trainer:
    training = training_of(f"experiment={name}", *words)
    learner: Any = training.learner

    def iterate() -> int:
        before = training.env_steps
        with training.arithmetic.in_use():
            learner.iterate(min(1, before / training.experiment.steps))
        training.context.statistics()
        finish(training.device)
        return training.env_steps - before

    def act(features: Tensor) -> Tensor:
        return learner.actor({VECTOR: features}, features[:, :0])[0]

    return Trainer(iterate, act, _count(learner.actor, learner.critic), learner, training.device)


def rsl_rl(name: str, words: Sequence[str], recipe: Recipe) -> Trainer:
    from rsl_rl.runners import OnPolicyRunner
    from tensordict import TensorDict

    from realward.rsl_env import RslVecEnv

    experiment = experiment_of(f"experiment={name}", *words)

    class Env(RslVecEnv):
        def step(self, actions: Tensor) -> Any:
            """rsl_rl's settings expect a reward times the step's length, as Isaac Lab gives."""
            seen, reward, *rest = super().step(actions)
            return seen, reward / self.cfg["task"]["rate_hz"], *rest

        def _final(self, outcome: Any, before: Any) -> Any:
            return before  # its PPO reads no last observation, so it is not charged for one

    def network(widths: Sequence[int], activation: str) -> dict[str, Any]:
        shape = {"hidden_dims": list(widths), "activation": activation.replace("silu", "swish")}
        return {"class_name": "MLPModel", "obs_normalization": True, **shape}

    noise = {"class_name": "GaussianDistribution", "init_std": recipe.initial_std}
    config = {
        "num_steps_per_env": recipe.rollout_steps,
        "save_interval": 1_000_000,
        "obs_groups": {"actor": ["policy"], "critic": ["critic"]},
        "actor": network(*recipe.actor) | {"distribution_cfg": noise},
        "critic": network(*recipe.critic),
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": recipe.epochs,
            "num_mini_batches": recipe.minibatches,
            "learning_rate": recipe.learning_rate,
            "desired_kl": recipe.kl,
            "gamma": recipe.discount,
            "lam": recipe.gae_lambda,
            "entropy_coef": recipe.entropy_weight,
        },
    }
    device = use_machine(experiment.device, experiment.threads)
    torch.manual_seed(experiment.seed)
    env = Env(name, experiment.algo.num_envs, words)
    runner = OnPolicyRunner(env, config, device=str(device))

    def iterate() -> int:
        runner.learn(1)
        finish(device)
        return env.num_envs * recipe.rollout_steps

    def act(features: Tensor) -> Tensor:
        return runner.get_inference_policy()(TensorDict({"policy": features}, [len(features)]))

    return Trainer(iterate, act, _count(runner.alg.actor, runner.alg.critic), runner.alg, device)


def stable_baselines3(name: str, words: Sequence[str], recipe: Recipe) -> Trainer:
    """Its critic sees what its actor does, and its learning rate is fixed."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import VecNormalize

    from realward.gym_envs import BatchedEnv
    from realward.sb3 import SB3VecEnv
    from realward_policies.layers import ACTIVATIONS

    experiment = experiment_of(f"experiment={name}", *words)
    device, worlds = use_machine(experiment.device, experiment.threads), experiment.algo.num_envs
    env = VecNormalize(SB3VecEnv(BatchedEnv(name, words, worlds)), gamma=recipe.discount)
    samples = worlds * recipe.rollout_steps
    model = PPO(
        "MlpPolicy",
        env,
        n_steps=recipe.rollout_steps,
        n_epochs=recipe.epochs,
        batch_size=samples // recipe.minibatches,
        learning_rate=recipe.learning_rate,
        gamma=recipe.discount,
        gae_lambda=recipe.gae_lambda,
        ent_coef=recipe.entropy_weight,
        vf_coef=1.0,
        max_grad_norm=1.0,
        policy_kwargs={
            "net_arch": {"pi": list(recipe.actor[0]), "vf": list(recipe.critic[0])},
            "activation_fn": ACTIVATIONS[recipe.actor[1]],
            "log_std_init": torch.tensor(recipe.initial_std).log().item(),
        },
        seed=experiment.seed,
        device=device,
    )
    model.set_logger(Logger(None, []))

    def iterate() -> int:
        model.learn(samples, reset_num_timesteps=False)
        finish(device)
        return samples

    def act(features: Tensor) -> Tensor:
        action, _ = model.predict(env.normalize_obs(features.cpu().numpy()), deterministic=True)
        return torch.from_numpy(action).to(device)

    return Trainer(iterate, act, _count(model.policy), model, device)
