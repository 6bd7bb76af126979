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
            f"{path.stem} = {NAME}.{path.stem}:main"
            for path in sorted(Path(NAME).glob("*_node.py"))
        ]
    },
)
