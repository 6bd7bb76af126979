"""On-policy data: a few steps of every world, with actions drawn from the policy's head."""

import torch
from torch import Tensor

from realward_policies.data.batch import ACTOR, Batch, features_in
from realward_policies.data.interaction import Interaction
from realward_policies.network import Network


@torch.no_grad()
def collect_rollout(
    interaction: Interaction, steps: int, random: torch.Generator, normalise: bool = True
) -> Batch:
    """Step every world `steps` times, and return columns that start with (steps, worlds).

    They are the actor's features, `critic_input`, `action`, `log_prob`, `reward`, the flags
    `terminated`, `truncated`, `ended` and `valid`, and the task's `constraints` if it has any.
    Two have other rows: `hidden` is each world's recurrent state before the first step, and
    `final_critic_input` is what the critic would have seen after each truncated step.

    With `normalise`, the actor's normaliser learns from these steps after the learner's `iterate`.
    """
    head, hidden, finals = interaction.policy.network.head, interaction.hidden.clone(), []
    rollout: Batch = {}
    for number in range(steps):
        acted, outcome = interaction.act(random)
        step, row = outcome.step, acted | {"ended": outcome.ended}
        row |= {"reward": step.reward, "terminated": step.terminated, "truncated": step.truncated}
        if step.constraints is not None:
            row["constraints"] = step.constraints
        rollout = rollout or {k: v.new_empty(steps, *v.shape) for k, v in row.items()}
        for name, value in row.items():
            rollout[name][number] = value
        finals.append(interaction.keep_final(outcome))
    truncated = rollout["truncated"]
    invalid = rollout["ended"] & ~(rollout["terminated"] | truncated)
    action = rollout["action"].masked_fill(invalid[..., None], 0.0)
    if normalise:
        interaction.normalise_later(rollout[ACTOR][~invalid])
    if interaction.env.has_final_observation:
        final = interaction.critic_input_at(finals, truncated)
    else:
        final = rollout["critic_input"][truncated]
    log_prob = head.log_prob(rollout.pop("outputs"), action).masked_fill(invalid, 0.0)
    return rollout | {
        "action": action,
        "log_prob": log_prob,
        "valid": ~invalid,
        "hidden": hidden,
        "final_critic_input": final,
    }


def rollout_outputs(network: Network, rollout: Batch) -> Tensor:
    """The head's (steps, worlds, ...) outputs for a rollout, with gradients, through any GRU."""
    features = network.normalised(features_in(rollout))
    return network.outputs(features, rollout["hidden"], rollout["ended"])
