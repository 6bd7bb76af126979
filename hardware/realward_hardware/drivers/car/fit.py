"""Whether a real car is near enough to the one that a policy was trained to drive."""

from realward_hardware.manifest import Manifest
from realward_hardware.safety.car import Chassis

SLACK = 0.1  # a share of each trained size


def misfit(manifest: Manifest, chassis: Chassis) -> str:
    """Return why the car differs too much from training's, or "". A smaller outline will do."""
    trained = manifest.provenance.get("config", {}).get("robot")
    if not trained:
        return "the bundle does not say what car it was trained for"
    least, most = trained["wheelbase"]
    found = []
    if not least * (1 - SLACK) <= chassis.wheelbase <= most * (1 + SLACK):
        found.append(f"a wheelbase of {least:g} to {most:g} m, not {chassis.wheelbase:g}")
    for name in ("length", "width"):
        if (size := getattr(chassis, name)) > trained[name] * (1 + SLACK):
            found.append(f"a {name} of {trained[name]:g} m, not {size:g}")
    if not found:
        return ""
    return f"the policy was trained for {', and '.join(found)}; train one with this car's robot.*"
