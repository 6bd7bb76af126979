"""The first stage of a policy: named terms that turn raw channels into a feature vector."""

from realward_policies.features import (  # noqa: F401 (they register their terms)
    common,
    driving,
    flight,
    imported,
    legged,
    traffic,
)
from realward_policies.features.stack import Features, TermTable
from realward_policies.features.term import Inputs, Term, feature_term

__all__ = ["Features", "Inputs", "Term", "TermTable", "feature_term"]
