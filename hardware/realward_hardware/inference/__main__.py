"""The process that `model_command` starts."""

import sys

from realward_hardware.console import never_fail_on_encoding
from realward_hardware.inference.server import serve_factory

never_fail_on_encoding()
serve_factory(*sys.argv[1:])
