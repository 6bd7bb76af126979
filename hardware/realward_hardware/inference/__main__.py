"""The process that `model_command` starts."""

import json
import sys

from realward_hardware.inference.server import serve
from realward_hardware.tools.console import never_fail_on_encoding

never_fail_on_encoding()
factory, options, latency = sys.argv[1:]
serve(factory, json.loads(options), float(latency))
