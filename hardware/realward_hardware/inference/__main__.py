"""The process that `model_command` starts."""

import sys

from realward_hardware.inference.server import serve_factory
from realward_hardware.tools.console import never_fail_on_encoding

never_fail_on_encoding()
serve_factory(*sys.argv[1:])
