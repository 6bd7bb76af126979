"""Adds held-out scenes to a report, each with what the model said. Its words are escaped."""

import base64
import io
from collections.abc import Mapping, Sequence

import jinja2
from PIL import Image

from realward.families.car.tuning.scenes import Scenes
from realward_hardware.channels import Array
from realward_hardware.vlm import anchors
from realward_hardware.vlm.birds_eye import LEGEND
from realward_hardware.vlm.question import COMMANDS
from realward_hardware.vlm.replies import Reply, format_action

SHOWN = 12
_BEFORE = "<details>"  # the config, at the end of the page
_GALLERY = """<h2>The first held-out scenes</h2>
<p class="note">{{ legend }}</p>
<div class="grid" style="grid-template-columns: repeat(auto-fill, minmax(15rem, 1fr))">
{% for image, caption, lines in samples %}
<figure><img src="data:image/png;base64,{{ image }}" alt="{{ caption }}">
<figcaption>{{ caption }}</figcaption>
{% for name, text in lines.items() %}<div class="note">{{ name }}: {{ text }}</div>{% endfor %}
</figure>
{% endfor %}
</div>
"""


def with_samples(page: str, scenes: Scenes, answers: Mapping[str, Sequence[Reply | Array]]) -> str:
    """The report's HTML with a gallery of the first scenes, and each answer to them."""
    samples = []
    for index, seen in enumerate(scenes.situations[:SHOWN]):
        lines = {
            "expert": f"{format_action(scenes.actions[index])} ({_named(scenes.anchors[index])})"
        }
        lines |= {name: _said(each[index]) for name, each in answers.items() if index < len(each)}
        samples.append((_png(seen.image), f"{seen.speed:.1f} m/s, {COMMANDS[seen.command]}", lines))
    gallery = jinja2.Template(_GALLERY, autoescape=True).render(legend=LEGEND, samples=samples)
    return page.replace(_BEFORE, gallery + _BEFORE, 1)


def _named(anchor: int) -> str:
    along, across = divmod(anchor, len(anchors.LATERAL))
    return f"{anchors.LONGITUDINAL[along]}, {anchors.LATERAL[across]}"


def _said(answer: Reply | Array) -> str:
    if isinstance(answer, Reply):
        return answer.text + (f" ({answer.problem})" if answer.problem else "")
    return f"{_named(int(answer.argmax()))} ({answer.max():.0%})"


def _png(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "png")
    return base64.b64encode(content.getvalue()).decode()
