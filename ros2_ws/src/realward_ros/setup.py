"""The ament package, for `colcon build`. Its `launch` is a link to the checkout's folder."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "realward_ros"

setup(
    name=NAME,
    version="0.1.0",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", sorted(str(path) for path in Path("launch").glob("*.*"))),
    ],
    entry_points={
        "console_scripts": [
            f"{path.stem} = {'.'.join(path.with_suffix('').parts)}:main"
            for path in sorted(Path(NAME).rglob("*_node.py"))
        ],
        # The drivers that work without ROS 2 come with realward_hardware.
        "realward.drivers": [
            f"car = {NAME}.robots.car_link:open_driver",
            f"so101 = {NAME}.robots.arm_link:ArmLink",
        ],
        "realward.topics": [f"car = {NAME}.robots.car_topics:TOPICS"],
        "realward.inference": [
            f"adviser = {NAME}.robots.advising:Advising",
            f"bundle = {NAME}.robots.chunking:Chunking",
            f"checkpoint = {NAME}.robots.chunking:Chunking",
        ],
    },
)
