"""The first stage of a policy: named terms that turn raw channels into features."""

from realward_policies.features import (  # noqa: F401 (they register their terms)
    common,
    driving,
    flight,
    imported,
    legged,
    scene,
    traffic,
)
from realward_policies.features.stack import VECTOR, Features, Shapes, TermTable, flattened
from realward_policies.features.term import Inputs, Term, feature_term

__all__ = [
    "VECTOR",
    "Features",
    "Inputs",
    "Shapes",
    "Term",
    "TermTable",
    "feature_term",
    "flattened",
]
