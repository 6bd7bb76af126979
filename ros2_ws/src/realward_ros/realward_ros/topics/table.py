"""The one table of which topic and message carries each channel, for readers and writers alike."""

from collections.abc import Callable, Iterable

from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, Imu, JointState, PointCloud2
from std_msgs.msg import Float32MultiArray, String
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectoryPoint

from realward_hardware.channels import Channel
from realward_hardware.manifest import Manifest
from realward_hardware.plugins import load_plugin, plugin_names
from realward_hardware.robots import IMAGE_PREFIX
from realward_ros.node import Program
from realward_ros.topics import camera, instruction, messages, points
from realward_ros.topics.topic import Binding, Sender, Topic, named

GROUP = "realward.topics"
"""Each entry point is named after a robot or a family, and is a sequence of further `Topic`s."""
CHUNKS = "joint_trajectory"
USER_COMMAND_SECONDS = 0.5  # after which a silent velocity or target no longer counts
XYZ, WXYZ = (3,), (4,)


def twist_type(program: Program) -> type:
    """Return the class of `cmd_vel`'s messages, which the parameter `stamped_cmd_vel` chooses."""
    return TwistStamped if program.parameter("stamped_cmd_vel", False) else Twist


def _joints(*names: str, axes: int = 1) -> Callable[[Channel], bool]:
    """Joints are bound by name, so a channel without labels is not one of these."""
    return lambda c: c.name in names and len(c.shape) == axes and bool(c.labels)


def _standard_topics(cmd_vel: type, rate_hz: float) -> list[Topic]:
    """A channel goes to the first row that carries it. The last reading sets a policy's pace."""
    return [
        Topic(
            "cmd_vel_override",
            Twist,
            Sender.ROBOT,
            named(remote_command=XYZ),
            write=lambda values, _: messages.planar_twist(values["remote_command"]),
        ),
        Topic(
            "odom",
            Odometry,
            Sender.ROBOT,
            named(position=XYZ, linear_velocity=XYZ, orientation=WXYZ, angular_velocity=XYZ),
            read=lambda message, _: messages.read_odometry(message),
            write=lambda values, _: messages.odometry(values),
            only_with=("position", "linear_velocity"),
        ),
        Topic(
            "imu",
            Imu,
            Sender.ROBOT,
            named(orientation=WXYZ, angular_velocity=XYZ, linear_acceleration=XYZ),
            read=lambda message, channels: messages.read_imu(message, [c.name for c in channels]),
            write=lambda values, _: messages.imu(values),
        ),
        Topic(
            "joint_states",
            JointState,
            Sender.ROBOT,
            _joints("joint_position", "joint_velocity", "joint_torque"),
            read=messages.read_joint_channels,
            write=lambda values, channels: messages.joint_state(values, channels[0].labels),
        ),
        Topic(
            f"{IMAGE_PREFIX}NAME",
            Image,
            Sender.USER,
            lambda channel: channel.name.startswith(IMAGE_PREFIX),
            subscribe=camera.subscribe,
        ),
        Topic(
            "instruction",
            String,
            Sender.USER,
            lambda channel: channel.name in instruction.NAMES,
            subscribe=lambda context, channels: [
                instruction.Instruction(context.program, channels, context.encode)
            ],
        ),
        Topic(
            "points",
            PointCloud2,
            Sender.USER,
            lambda channel: channel.name == "height_scan",
            subscribe=points.subscribe,
        ),
        Topic(
            "target",
            MultiDOFJointTrajectoryPoint,
            Sender.USER,
            named(target_position=XYZ, target_velocity=XYZ, target_acceleration=XYZ),
            read=lambda message, _: messages.read_target(message),
            max_age=USER_COMMAND_SECONDS,
        ),
        # A hand on the remote overrules a planner.
        *(
            Topic(
                name,
                kind,
                Sender.USER,
                carries,
                read=lambda message, _: messages.read_twist(message),
                max_age=USER_COMMAND_SECONDS,
                optional=True,
            )
            for name, kind, carries in (
                ("cmd_vel_override", Twist, named(velocity_command=XYZ)),
                ("cmd_vel", cmd_vel, named(velocity_command=XYZ, flight_velocity=XYZ)),
            )
        ),
        Topic(
            "joint_command",
            JointState,
            Sender.POLICY,
            _joints("joint_target"),
            read=messages.read_joint_channels,
            write=lambda values, channels: messages.joint_state(values, channels[0].labels),
        ),
        Topic(
            CHUNKS,
            JointTrajectory,
            Sender.POLICY,
            _joints("joint_target", axes=2),
            read=lambda message, channels: {
                "joint_target": messages.read_trajectory(message, channels[0].labels, rate_hz)
            },
            write=lambda values, channels: messages.trajectory(
                values["joint_target"], channels[0].labels, rate_hz
            ),
        ),
    ]


def _generic(channel: Channel, sender: Sender) -> Binding:
    """A flat array, on a topic of the channel's own name."""
    topic = Topic(
        channel.name,
        Float32MultiArray,
        sender,
        lambda other: other == channel,
        read=lambda message, _: {channel.name: messages.read_array(message, channel.shape)},
        write=lambda values, _: messages.array(values[channel.name]),
    )
    return Binding(topic, (channel,))


class Table:
    """The topics of one policy's robot: the rows of its plugins, and then the standard ones."""

    def __init__(self, program: Program, manifest: Manifest) -> None:
        installed = plugin_names(GROUP)
        owners = dict.fromkeys([manifest.robot, manifest.robot_family])
        self.topics: list[Topic] = [
            *(row for name in owners if name in installed for row in load_plugin(GROUP, name)),
            *_standard_topics(twist_type(program), manifest.rate_hz),
        ]

    def __getitem__(self, name: str) -> Topic:
        return next(topic for topic in self.topics if topic.name == name)

    def bind(
        self, channels: Iterable[Channel], *senders: Sender, generic: bool = True
    ) -> list[Binding]:
        """Group channels by the rows of these senders that carry them, in the table's order.

        With `generic`, each that is left gets a topic of its own from the first of `senders`.
        """
        left = {channel.name: channel for channel in channels}
        found, optional = [], set[str]()
        for topic in (topic for topic in self.topics if topic.sender in senders):
            carried = {name: channel for name, channel in left.items() if topic.carries(channel)}
            if not carried or (topic.only_with and not carried.keys() & set(topic.only_with)):
                continue
            found.append(Binding(topic, tuple(carried.values())))
            if topic.optional:
                optional |= carried.keys()
            else:
                left = {name: channel for name, channel in left.items() if name not in carried}
        if generic:
            found += [_generic(c, senders[0]) for name, c in left.items() if name not in optional]
        return found
