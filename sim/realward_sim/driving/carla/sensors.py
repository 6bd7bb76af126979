"""The car's sensors. The client calls them back on its own threads, so data goes by frame."""

import queue
import time
from pathlib import Path
from typing import Any

import carla
from PIL import Image

from realward_sim.driving.carla.messages import Setup

MOST_DROPPED = 10  # in a row, before the camera counts as dead


def collision_kind(type_id: str) -> str | None:
    """As the leaderboard sorts them. It does not count mounting a kerb."""
    if type_id.startswith(("static", "traffic")):
        return None if "sidewalk" in type_id else "collisions_layout"
    kinds = {"vehicle": "collisions_vehicle", "walker": "collisions_pedestrian"}
    return kinds.get(type_id.partition(".")[0])


class Collisions:
    """It fires only on contact, so nothing ever waits for it."""

    def __init__(self, world: Any, car: Any) -> None:
        self._events: queue.SimpleQueue[tuple[int, str, int]] = queue.SimpleQueue()
        model = world.get_blueprint_library().find("sensor.other.collision")
        self._sensor = world.spawn_actor(model, carla.Transform(), car)
        self._sensor.listen(
            lambda hit: self._events.put((hit.frame, hit.other_actor.type_id, hit.other_actor.id))
        )

    def until(self, frame: int) -> list[tuple[str, int]]:
        """What was hit up to this frame, each once. An event that comes late is in the next."""
        found = {}
        for _ in range(self._events.qsize()):
            number, type_id, actor = event = self._events.get()
            if number > frame:
                self._events.put(event)
            elif kind := collision_kind(type_id):
                found[kind, actor] = True
        return list(found)

    def close(self) -> None:
        self._sensor.stop()
        self._sensor.destroy()


class Camera:
    """Films the car from behind, one picture per control step."""

    def __init__(self, world: Any, car: Any, plan: Setup, step_seconds: float) -> None:
        from realward_sim.driving.carla.video import Video  # only filming needs PyAV

        self.dropped = self._in_a_row = 0
        self._timeout, size = plan.frame_timeout, (plan.video_size[0], plan.video_size[1])
        self._picture = Image.new("RGB", size)
        self._video = Video(Path(str(plan.video)), size, step_seconds)
        self._images: queue.SimpleQueue[Any] = queue.SimpleQueue()
        model = world.get_blueprint_library().find("sensor.camera.rgb")
        model.set_attribute("image_size_x", str(size[0]))
        model.set_attribute("image_size_y", str(size[1]))
        pose = carla.Transform(carla.Location(-7.0, 0.0, 3.5), carla.Rotation(pitch=-15.0))
        self._sensor = world.spawn_actor(model, pose, car)
        self._sensor.listen(self._images.put)

    def record(self, frame: int) -> None:
        """If this frame's picture does not come, the last one stays, so the video keeps time."""
        if (image := self._image_of(frame)) is None:
            self.dropped, self._in_a_row = self.dropped + 1, self._in_a_row + 1
            if self._in_a_row > MOST_DROPPED:
                raise RuntimeError(f"The camera sent nothing for {self._in_a_row} steps.")
        else:
            size, self._in_a_row = (image.width, image.height), 0
            self._picture = Image.frombytes("RGB", size, bytes(image.raw_data), "raw", "BGRX")
        self._video.add(self._picture)

    def _image_of(self, frame: int) -> Any:
        deadline = time.monotonic() + self._timeout
        try:
            while True:
                image = self._images.get(timeout=max(deadline - time.monotonic(), 0))
                if image.frame == frame:
                    return image
        except queue.Empty:
            return None

    def close(self) -> None:
        self._video.close()
        self._sensor.stop()
        self._sensor.destroy()
