"""Tells what was found in a user's model, so that they can check it against their robot."""

from realward_sim.legged.robot import LeggedRobot

_PLACES = {2: ("left", "right"), 4: ("front left", "front right", "rear left", "rear right")}
_HEADINGS = ("limits, rad", "pose", "N m", "stiffness", "damping")


def account_of(robot: LeggedRobot) -> str:
    """Describe the joints and feet found in a user's model. It is empty for a built-in robot."""
    if robot.built_in:
        return ""
    skeleton = robot.skeleton
    names = [joint.name for joint in skeleton.joints]
    width = max(12, *map(len, names))
    row = "  {:<{width}}  {:>15} {:>7} {:>7} {:>9} {:>8}"
    lines = [
        f"Check that this is your robot. {robot.name}: {skeleton.mass:.3f} kg, "
        f"{len(skeleton.legs)} legs, {len(names)} joints, standing {robot.height:.3f} m high.",
        row.format("joint", *_HEADINGS, width=width),
    ]
    for number, name in enumerate(names):
        low, high = robot.limits[number]
        drive = (robot.torque_limit, robot.stiffness, robot.damping)
        cells = (
            f"{low:.2f} to {high:.2f}",
            f"{robot.pose[number] + 0:.2f}",
            *(f"{x[number]:.4g}" for x in drive),
        )
        lines.append(row.format(name, *cells, width=width))
    feet = skeleton.feet(robot.pose).round(3) + 0  # without -0.0
    for place, leg, foot in zip(_PLACES[len(feet)], skeleton.legs, feet, strict=True):
        count = sum(shape.is_foot for shape in skeleton.links[leg[-1]].shapes)
        spheres = "a sphere" if count == 1 else f"{count} spheres"
        lines.append(
            f"  The {place} foot, after {names[leg[-1] - 1]}: {spheres} of radius "
            f"{1000 * skeleton.sole(leg)[1]:.0f} mm, at {foot.tolist()} m from the base."
        )
    return "\n".join([*lines, *(f"  {note}" for note in robot.notes)])
