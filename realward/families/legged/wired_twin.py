"""The Go2's twin, with the points of a lidar, which are no part of its protocol."""

import time

from typing_extensions import override

from realward.rehearsal.ros.wiring import twin_node
from realward_sim.legged.twin.base import LeggedTwin
from realward_sim.legged.twin.go2_dds import Go2DdsTwin

POINTS_SECONDS = 0.04


class Go2RosTwin(Go2DdsTwin):
    """Also stands in for the user's own source of the ROS 2 topic `points`."""

    def __init__(self, physics: LeggedTwin, domain: int, seed: int, namespace: str) -> None:
        from sensor_msgs.msg import PointCloud2

        from realward_ros.topics import messages

        super().__init__(physics, domain, seed)
        self._ros_node, self._as_cloud = twin_node(namespace), messages.point_cloud
        self._clouds = self._ros_node.create_publisher(PointCloud2, "points", 1)
        self._cloud_at = 0.0

    @override
    def step(self) -> None:
        super().step()
        if (now := time.monotonic()) - self._cloud_at >= POINTS_SECONDS:
            self._cloud_at = now
            if self._clouds.get_subscription_count():
                cloud = self._as_cloud(self.points())
                cloud.header.stamp = self._ros_node.get_clock().now().to_msg()
                self._clouds.publish(cloud)
