"""Checks the chat client against a real endpoint of yours: it must read two images' colours.

transformers serve HuggingFaceTB/SmolVLM-256M-Instruct --host 127.0.0.1 --port 8000
python benchmarks/chat_endpoint.py http://127.0.0.1:8000/v1 HuggingFaceTB/SmolVLM-256M-Instruct
"""

import sys
import time

import numpy as np

from realward_hardware.inference.chat import ChatClient

TRIALS = (("jpeg", "red", (220, 0, 0)), ("png", "blue", (0, 0, 220)))


def main(url: str, model: str) -> None:
    for image_format, name, colour in TRIALS:
        image = np.full((32, 128, 3), colour, np.uint8)  # wide, so that SmolVLM cuts few tiles
        client = ChatClient(url, model, timeout=600, attempts=1, image_format=image_format)
        began = time.monotonic()
        reply = client.ask("What colour is this image? Say one word.", [image], max_tokens=2048)
        print(f"{name} as {image_format}: {reply!r} in {time.monotonic() - began:.1f} s")
        if name not in reply.lower():
            sys.exit(f"The reply does not say {name}.")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
