"""Makes the manual's pictures of the robots from pretrained policies, beside this file."""

import dataclasses
from pathlib import Path

from PIL import Image

from realward.artifacts.video.film import Format, images_of
from realward.experiment.keys import Keys
from realward.workflows import evaluate
from realward_sim.interfaces import Clip

HERE = Path(__file__).parent
STILL, TILE, GAP, RATE, SECONDS = (854, 480), (216, 200), 4, 15, 4.0
# The keys of `eval`, and the seconds into its episode at which the animation and the still begin.
SHOTS = {
    "quadrotor": ("policy=crazyflie", 3.0, 5.2),
    "legged": ("policy=go2 task.episode_seconds=6", 1.0, 2.0),
    "car": ("policy=carl task.route_length=200", 8.0, 10.0),
    "arm": ("policy=so101", 0.0, 1.8),
}


def part(clip: Clip, start: float, seconds: float) -> Clip:
    """The `seconds` of a clip from `start` on."""
    rows = slice(round(start * clip.rate_hz), round((start + seconds) * clip.rate_hz) + 1)
    return dataclasses.replace(clip, log={name: log[rows] for name, log in clip.log.items()})


def main() -> None:
    """Write a still of each robot, and an animation of all four side by side."""
    size = (len(SHOTS) * (TILE[0] + GAP) - GAP, TILE[1])
    strips = [Image.new("RGB", size, "white") for _ in range(round(RATE * SECONDS))]
    for column, (name, (words, start, moment)) in enumerate(SHOTS.items()):
        job = evaluate.parse(Keys.parse([*words.split(), "episodes=1"]))
        clip = evaluate.score(job).clips[0]
        *_, still = images_of(part(clip, moment - 1, 1), Format(STILL, rate=10), title=None)
        still.save(HERE / f"{name}.jpg", quality=90)
        tiles = list(images_of(part(clip, start, SECONDS), Format(TILE, RATE), title=None))
        for index, strip in enumerate(strips):
            strip.paste(tiles[min(index, len(tiles) - 1)], (column * (TILE[0] + GAP), 0))
    options = {"duration": round(1000 / RATE), "loop": 0, "quality": 80}
    strips[0].save(HERE / "robots.webp", save_all=True, append_images=strips[1:], **options)


if __name__ == "__main__":
    main()
