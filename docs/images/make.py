"""Makes the manual's pictures of the robots from pretrained policies, beside this file."""

import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image

from realward.artifacts.video.film import Format, images_of
from realward.experiment.keys import Keys
from realward.workflows import evaluate
from realward_sim.interfaces import Clip

HERE = Path(__file__).parent
STILL, TILE, GAP, RATE, SECONDS = (854, 480), (216, 200), 4, 15, 4.0
# The keys of `eval`, and how far through the animation the still is taken.
SHOTS = {
    "quadrotor": ("policy=crazyflie", 0.5),
    "legged": ("policy=go2 task.episode_seconds=6", 0.85),
    "car": ("policy=carl task.route_length=200", 0.25),
    "arm": ("policy=so101 seed=3 task.skills=[place]", 0.55),
}


def liveliest(clip: Clip) -> Clip:
    """The SECONDS of a clip in which the robot's base turns most and goes furthest."""
    frames = [clip.frame(row) for row in range(len(clip))]
    poses = np.array(
        [[*f.positions[0] / clip.scene.view.distance, *f.orientations[0]] for f in frames]
    )
    rows = min(round(SECONDS * clip.rate_hz), len(clip) - 1)
    turned = 1 - np.abs((poses[rows:, 3:] * poses[:-rows, 3:]).sum(axis=1))
    moved = np.linalg.norm(poses[rows:, :3] - poses[:-rows, :3], axis=1)
    first = int((moved + 10 * turned).argmax())
    return part(clip, slice(first, first + rows + 1))


def part(clip: Clip, rows: slice) -> Clip:
    """Some rows of a clip."""
    return dataclasses.replace(clip, log={name: log[rows] for name, log in clip.log.items()})


def main() -> None:
    """Write a still of each robot, and an animation of all four side by side."""
    size = (len(SHOTS) * (TILE[0] + GAP) - GAP, TILE[1])
    strips = [Image.new("RGB", size, "white") for _ in range(round(RATE * SECONDS))]
    for column, (name, (words, share)) in enumerate(SHOTS.items()):
        job = evaluate.parse(Keys.parse([*words.split(), "episodes=1"]))
        clip = liveliest(evaluate.score(job).clips[0])
        before = part(clip, slice(round(share * len(clip))))
        *_, still = images_of(before, Format(STILL, rate=10, seconds=0.7), title=None)
        still.save(HERE / f"{name}.jpg", quality=90)
        tiles = list(images_of(clip, Format(TILE, RATE), title=None))
        for index, strip in enumerate(strips):
            strip.paste(tiles[min(index, len(tiles) - 1)], (column * (TILE[0] + GAP), 0))
    options = {"duration": round(1000 / RATE), "loop": 0, "quality": 80}
    strips[0].save(HERE / "robots.webp", save_all=True, append_images=strips[1:], **options)


if __name__ == "__main__":
    main()
