"""The process that `model_command` starts."""

import sys

from realward_hardware.inference.server import serve_factory

serve_factory(*sys.argv[1:])
