"""The signals and the topics that only a car's log has."""

from realward.identification.signals import ACCELERATION, ANGLE, Kind, LogFormats

_PEDAL, _STEERING = Kind(1, ACCELERATION, (0, 20)), Kind(1, ANGLE, (0, 1.3))
FORMATS = LogFormats(
    signals={
        "acceleration": _PEDAL,
        "steering_angle": _STEERING,
        "sent_acceleration": _PEDAL,
        "sent_steering_angle": _STEERING,
        "wheel_angle": _STEERING,
    },
    policy_topics={"car_command": {"acceleration": ["axes.0"], "steering_angle": ["axes.1"]}},
)
