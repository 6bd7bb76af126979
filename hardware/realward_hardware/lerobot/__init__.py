"""Datasets in the format of Hugging Face's LeRobot, read and written without that package."""

from realward_hardware.errors import missing_extra

try:
    import av  # noqa: F401
    import pyarrow  # noqa: F401
except ImportError as error:
    raise missing_extra("A LeRobot dataset", "arm", error) from None
