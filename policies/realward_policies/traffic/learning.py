"""What both stages share: the policy around a planner."""

from realward_hardware.errors import InputError
from realward_policies.algorithms.learner import AlgoSettings
from realward_policies.networks import ModelSettings
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.traffic import scene
from realward_policies.traffic.planner import Planner, PlannerSettings
from realward_sim.interfaces import EnvSpec
from realward_sim.interfaces.candidates import KIND, PLAN


class TrafficPolicy(Policy):
    kind, ships_weights = KIND, True
    network: Planner


class PlannerAlgoSettings(AlgoSettings):
    def make_policy(self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings) -> Policy:
        if spec.actions == PLAN and isinstance(model, PlannerSettings):
            policy = TrafficPolicy(spec, features, model, squash=False, network=Planner)
            plain = features.action.map == "offset" and features.action.scale == 1
            if plain and [type(term) for term in policy.features.terms] == [scene.TrafficScene]:
                return policy
        raise InputError(
            f"algo={self.kind} trains a traffic planner, which needs task=traffic, model=planner "
            "and the features of experiment=traffic_imitation or experiment=rift."
        )
