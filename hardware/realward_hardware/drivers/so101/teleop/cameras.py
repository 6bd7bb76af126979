"""Cameras for teleoperation: the newest image of each, and whether it is alive."""

import math
import threading
from collections.abc import Mapping

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.safety.freshness import Fault


class Camera:
    """A source of images. Each arrives in a new array, which is never changed afterwards."""

    image: Array | None = None  # (height, width, 3) RGB
    problem: str = ""  # why none are coming, if the source knows

    def close(self) -> None:
        """Stop the source."""


class DeviceCamera(Camera):
    """A video device, read on a thread of its own so that no images queue up and grow stale."""

    def __init__(self, device: str, options: Mapping[str, str], interface: str = "v4l2") -> None:
        try:
            import av
        except ImportError as error:
            raise missing_extra("A camera", "arm", error) from None
        try:
            self._device = av.open(device, format=interface, options=dict(options))
        except (av.FFmpegError, ValueError) as error:
            asked = ", ".join(f"{key} {value}" for key, value in options.items())
            raise InputError(f"Cannot open the camera {device} ({asked}): {error}.") from None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read, name=device, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop reading, waiting up to a second for the thread."""
        self._closing.set()
        self._thread.join(1.0)  # a camera that hangs keeps its thread

    def _read(self) -> None:
        import av

        try:
            with self._device:
                for packet in self._device.demux(video=0):
                    if self._closing.is_set():
                        return
                    try:
                        for frame in packet.decode():
                            self.image = frame.to_ndarray(format="rgb24")
                    except av.InvalidDataError:  # webcams send a broken JPEG now and then
                        continue
            self.problem = "its stream has ended"
        except (av.FFmpegError, OSError) as error:
            self.problem = str(error)


class CameraWatch:
    """Detects frozen cameras. A live sensor has noise, so an exact repeat counts as no image."""

    def __init__(self, cameras: Mapping[str, Camera], max_age: float) -> None:
        self._cameras, self._max_age = cameras, max_age
        self.images: dict[str, Array] = {}
        self._changed_at = dict.fromkeys(cameras, -math.inf)

    def step(self, now: float) -> list[Fault]:
        """Update `images`, and return a fault for each camera with none newer than `max_age` s."""
        faults = []
        for name, camera in self._cameras.items():
            image, before = camera.image, self.images.get(name)
            if image is not None and image is not before:
                self.images[name] = image
                if before is None or not np.array_equal(image, before):
                    self._changed_at[name] = now
            if now - self._changed_at[name] > self._max_age:
                state = "has sent no image" if image is None else "is frozen"
                cause = f" ({camera.problem})" if camera.problem else ""
                faults.append(Fault("camera", f"the camera {name} {state}{cause}"))
        return faults
