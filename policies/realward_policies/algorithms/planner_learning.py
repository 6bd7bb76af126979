"""What both stages of learning a traffic planner share (RIFT, Chen et al., 2025)."""

from typing import ClassVar, cast

from pydantic import NonNegativeFloat, PositiveFloat
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.algorithms.learner import AlgoSettings
from realward_policies.bounds import LearningRate
from realward_policies.encoders import ModelSettings
from realward_policies.encoders.planner import Planner, PlannerSettings
from realward_policies.features.scene import TrafficScene
from realward_policies.heads import AUTO, HeadSettings
from realward_policies.network import Network
from realward_policies.policy import FeatureSettings, Policy
from realward_sim.interfaces import EnvSpec
from realward_sim.interfaces.candidates import KIND, PLAN


class TrafficPolicy(Policy):
    """A policy for background vehicles, whose network is a `Planner`."""

    kind, ships_weights = KIND, True

    @override
    def _make_network(self, model: ModelSettings, head: HeadSettings) -> Network:
        return cast(Network, Planner(cast(PlannerSettings, model)))  # it is called alike


class PlannerAlgoSettings(AlgoSettings):
    """The keys that `algo=imitation` and `algo=rift` both have."""

    learning_rate: LearningRate
    weight_decay: NonNegativeFloat
    max_gradient_norm: PositiveFloat
    needs: ClassVar[tuple[str, ...]] = ()

    @override
    def usual_head(self) -> HeadSettings:
        return AUTO

    @override
    def _new_policy(
        self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings, head: HeadSettings
    ) -> Policy:
        if spec.actions == PLAN and isinstance(model, PlannerSettings):
            policy = TrafficPolicy(spec, features, model, head)
            plain = features.action.map == "offset" and features.action.scale == 1
            if plain and [type(term) for term in policy.features.terms] == [TrafficScene]:
                return policy
        raise InputError(
            f"algo={self.kind} trains a traffic planner, which needs task=traffic, model=planner "
            "and the features of experiment=traffic_imitation or experiment=rift."
        )
