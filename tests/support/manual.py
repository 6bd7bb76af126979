"""Reads the code and the commands in README.md and docs/."""

import json
import re
import shlex

from helpers import ROOT


def _markdown(path):
    """A notebook's code cells become Python blocks."""
    text = path.read_text("utf-8")
    if path.suffix == ".md":
        return text
    forms = {"markdown": "{}", "code": "```python\n{}\n```"}
    cells = json.loads(text)["cells"]
    return "\n\n".join(forms[cell["cell_type"]].format("".join(cell["source"])) for cell in cells)


_FOUND = [*ROOT.glob("docs/**/*.md"), *ROOT.glob("docs/tutorials/*.ipynb")]
PAGES = {str(p.relative_to(ROOT)): _markdown(p) for p in [ROOT / "README.md", *sorted(_FOUND)]}
TUTORIALS = [page for page in PAGES if page.startswith("docs/tutorials/")]
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_SETTINGS = r"(?:[A-Z_]+=\S+ )*"
_IN_PROSE = re.compile(rf"{_SETTINGS}(realward [a-z]+ \S*=|(make|pip|pytest|python) )")


def blocks(page):
    """The language and the text of each fenced block."""
    return _BLOCK.findall(PAGES[page])


def prose(page):
    return _BLOCK.sub("", PAGES[page])


def split(script):
    """The words of each command, without the variables that are set in front of it."""
    commands = []
    for line in script.replace("\\\n", " ").splitlines():
        for part in line.split(" && "):
            if words := shlex.split(re.sub(rf"^\s*{_SETTINGS}", "", part), comments=True):
                commands.append(words)
    return commands


def commands(page):
    scripts = [text for language, text in blocks(page) if language in ("sh", "bash")]
    return split("\n".join(scripts))


def quoted_commands(page):
    """Those within a sentence or a table, where capitals may stand for a value."""
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    return split("\n".join(span for span in spans if _IN_PROSE.match(span)))


def shown_metrics(page):
    """The names of the metrics in the output that a page shows."""
    output = "".join(text for language, text in blocks(page) if language == "text")
    return set(re.findall(r"(?m)^  ([a-z]\w+)  +[-\d]", output))
