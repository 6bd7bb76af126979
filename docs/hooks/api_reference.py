"""Gives each module in docs/api.md a page, with the docstrings of its public names."""

import re

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROW = re.compile(r"(?m)^\| `([\w.]+)` \|(.*?)\|")
NAME = re.compile(r"`([\w.]+)(.*?)`")


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add api/MODULE.md for each module, and link the rows of api.md to those pages."""
    page = files.src_uris["api.md"]
    modules: dict[str, dict[str, None]] = {}
    for module, cell in ROW.findall(page.content_string):
        names = [_documented(name) for name, _ in NAME.findall(cell)]
        modules.setdefault(module, {}).update(dict.fromkeys(names))
    for module, names in sorted(modules.items()):
        paths = [f"{module}.{name}" for name in names] or [module]
        text = "\n\n".join([f"# {module}", *(f"::: {path}" for path in paths)])
        files.append(File.generated(config, f"api/{module}.md", content=text))
    page.content_string = ROW.sub(_linked, page.content_string)


def _documented(name: str) -> str:
    """A method is shown with its class."""
    return re.sub(r"\b([A-Z]\w*)\..*", r"\1", name)


def _linked(row: re.Match[str]) -> str:
    module, page = row[1], f"api/{row[1]}.md"
    cell = NAME.sub(lambda name: f"[{name[0]}]({page}#{module}.{_documented(name[1])})", row[2])
    return f"| [`{module}`]({page}) |{cell}|"
