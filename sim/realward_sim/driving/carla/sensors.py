"""The car's sensors in CARLA. Their data comes on the client's threads, tagged by frame number."""

import queue
import time
from pathlib import Path
from typing import Any

import carla
from PIL import Image

from realward_sim.driving.carla.messages import Setup

MOST_DROPPED = 10  # in a row, before the camera counts as dead


def collision_kind(type_id: str) -> str | None:
    """Return the leaderboard's kind of collision for an actor type, or None, as for a kerb."""
    if type_id.startswith(("static", "traffic")):
        return None if "sidewalk" in type_id else "collisions_layout"
    kinds = {"vehicle": "collisions_vehicle", "walker": "collisions_pedestrian"}
    return kinds.get(type_id.partition(".")[0])


class Collisions:
    """The car's collision sensor, which reports only on contact and is never waited for."""

    def __init__(self, world: Any, car: Any) -> None:
        self._events: queue.SimpleQueue[tuple[int, str, int]] = queue.SimpleQueue()
        model = world.get_blueprint_library().find("sensor.other.collision")
        self._sensor = world.spawn_actor(model, carla.Transform(), car)
        self._sensor.listen(
            lambda hit: self._events.put((hit.frame, hit.other_actor.type_id, hit.other_actor.id))
        )

    def until(self, frame: int) -> list[tuple[str, int]]:
        """Return what was hit up to this frame, each once; late events come with the next call."""
        found = {}
        for _ in range(self._events.qsize()):
            number, type_id, actor = event = self._events.get()
            if number > frame:
                self._events.put(event)
            elif kind := collision_kind(type_id):
                found[kind, actor] = True
        return list(found)

    def close(self) -> None:
        """Remove the sensor from the world."""
        self._sensor.stop()
        self._sensor.destroy()


class Camera:
    """A chase camera that writes one video frame for each control step."""

    def __init__(self, world: Any, car: Any, plan: Setup, step_seconds: float) -> None:
        from realward_sim.driving.carla.video import Video  # only filming needs PyAV

        self.dropped = self._in_a_row = 0
        self._timeout, size = plan.frame_timeout, (plan.video_size[0], plan.video_size[1])
        self._image = Image.new("RGB", size)
        self._video = Video(Path(str(plan.video)), size, step_seconds)
        self._images: queue.SimpleQueue[Any] = queue.SimpleQueue()
        model = world.get_blueprint_library().find("sensor.camera.rgb")
        model.set_attribute("image_size_x", str(size[0]))
        model.set_attribute("image_size_y", str(size[1]))
        pose = carla.Transform(carla.Location(-7.0, 0.0, 3.5), carla.Rotation(pitch=-15.0))
        self._sensor = world.spawn_actor(model, pose, car)
        self._sensor.listen(self._images.put)

    def record(self, frame: int) -> None:
        """Add this frame's image to the video, or repeat the last one if it does not arrive."""
        if (image := self._image_of(frame)) is None:
            self.dropped, self._in_a_row = self.dropped + 1, self._in_a_row + 1
            if self._in_a_row > MOST_DROPPED:
                raise RuntimeError(f"The camera sent nothing for {self._in_a_row} steps.")
        else:
            size, self._in_a_row = (image.width, image.height), 0
            self._image = Image.frombytes("RGB", size, bytes(image.raw_data), "raw", "BGRX")
        self._video.add(self._image)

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
        """Finish the video, and remove the camera from the world."""
        self._video.close()
        self._sensor.stop()
        self._sensor.destroy()
