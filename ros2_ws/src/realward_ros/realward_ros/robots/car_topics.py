"""A car's rows in the table of topics: its inputs travel in one message, and so do its commands."""

from sensor_msgs.msg import Joy

from realward_hardware.robots.car import INPUTS
from realward_ros.topics import messages
from realward_ros.topics.topic import Sender, Topic

SCENE = Topic(
    "scene",
    Joy,
    Sender.ROBOT,
    carries=lambda channel: channel in INPUTS,
    read=lambda message, _: messages.read_packed(message, INPUTS),
    write=lambda values, _: messages.packed(values, INPUTS),
)
COMMAND = Topic(
    "car_command",
    Joy,
    Sender.POLICY,
    carries=lambda _: True,
    read=messages.read_packed,
    write=messages.packed,
    max_age=0.15,
)
TOPICS = (SCENE, COMMAND)
