"""Reads the code and the commands in README.md and docs/."""

import re
import shlex

from helpers import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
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
