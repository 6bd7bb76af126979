"""Gathers the packages and data folders, which lie in several places, into one wheel."""

from setuptools import find_packages, setup

CODE = {
    "realward": ".",
    "realward_hardware": "hardware",
    "realward_policies": "policies",
    "realward_sim": "sim",
}
DATA = {"realward.configs": "configs", "realward.pretrained": "pretrained"}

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
        "": ["py.typed", "**/*.xml", "**/*.jinja"],
        "realward.configs": ["**/*.yaml"],
        "realward.pretrained": ["*/*.json", "*/*.onnx", "*/*.npz", "*/c/*"],
    },
    include_package_data=False,
)
