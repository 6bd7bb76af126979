"""Gathers the packages and data folders, which lie in several places, into one wheel."""

from setuptools import find_packages, setup

CODE = {
    "realward": ".",
    "realward_hardware": "hardware",
    "realward_policies": "policies",
    "realward_ros": "ros2_ws/src/realward_ros",
    "realward_sim": "sim",
}
DATA = {f"realward.{folder}": folder for folder in ("configs", "launch", "pretrained")}

setup(
    packages=[
        package
        for name, folder in CODE.items()
        for package in find_packages(folder, include=[name, f"{name}.*"])
    ]
    + list(DATA),
    package_dir={name: f"{folder}/{name}".removeprefix("./") for name, folder in CODE.items()}
    | DATA,
    package_data={
        "": ["py.typed", "**/*.xml", "**/*.jinja", "**/*.c", "**/*.h"],
        "realward_hardware.drivers.crazyflie.firmware": ["**/*"],
        "realward.launch": ["*.yaml", "*.py", "*.rviz", "*.json"],
        "realward.configs": ["**/*.yaml"],
        "realward.pretrained": ["**/*.json", "*/*.onnx", "*/*.npz", "*/*.safetensors"],
    },
    include_package_data=False,
)
