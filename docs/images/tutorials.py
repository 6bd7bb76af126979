"""Makes the tutorials' pictures, from the runs that their commands leave in the present folder.

Name the pictures to make, or none for all. The notebook's run must be renamed to runs/crouch.
"""

import base64
import io
import re
import sys
from collections.abc import Callable
from pathlib import Path

import av
from PIL import Image

from realward.artifacts.video.film import Format, images_of
from realward.experiment.keys import Keys
from realward.workflows import evaluate

FOLDER = Path(__file__).with_suffix("")
SIZE = (640, 360)


def embedded(run: str, caption: str) -> io.BytesIO:
    """The first plot or video in a run's report whose caption starts so."""
    report = Path("runs", run, "report.html").read_text("utf-8")
    found = re.findall(rf'base64,([^"]*)" (?:alt|aria-label)="{re.escape(caption)}', report)
    return io.BytesIO(base64.b64decode(found[0]))


def plot(run: str, caption: str) -> Image.Image:
    """A plot from a run's report, in few colours to keep it small."""
    return Image.open(embedded(run, caption)).convert("RGB").quantize(128)


def frame(run: str, caption: str, share: float) -> Image.Image:
    """A frame of a video in a run's report, `share` of the way through."""
    with av.open(embedded(run, caption)) as video:
        frames = list(video.decode(video=0))
    return frames[int(share * len(frames))].to_image()


def still(words: str, size: tuple[int, int] = SIZE) -> Image.Image:
    """The end of one episode of `eval` with these keys."""
    clip = evaluate.score(evaluate.parse(Keys.parse([*words.split(), "episodes=1"]))).clips[0]
    *_, image = images_of(clip, Format(size, rate=10, seconds=0.7), title=None)
    return image


def before_and_after() -> Image.Image:
    """The pretrained Go2 beside the one that crouches, with the same command."""
    both = Image.new("RGB", (724, 300), "white")
    for left, policy in ((0, "go2"), (364, "runs/crouch")):
        both.paste(still(f"policy={policy} task.episode_seconds=2", (360, 300)), (left, 0))
    return both


PICTURES: dict[str, Callable[[], Image.Image]] = {
    "first_hover.png": lambda: plot("first", "Hover from"),
    "first_flight.jpg": lambda: frame("first-rehearsal", "The flight", 0.5),
    "reward_crouch.jpg": before_and_after,
    "pup_training.png": lambda: plot("pup", "Training"),
    "pup_walking.jpg": lambda: still("policy=runs/pup task.episode_seconds=2"),
    "robot_twin.jpg": lambda: frame("pendulum-twin", "A typical", 0.9),
    "hardware_speed.png": lambda: plot("walk", "Forward speed"),
    "planner_infractions.png": lambda: plot("follow", "Infractions in"),
    "planner_queue.jpg": lambda: frame("careful", "The worst", 0.5),
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or PICTURES:
        PICTURES[name]().save(FOLDER / name, quality=88, optimize=True)
