"""Makes the links that leave docs/ work in the site, by giving each target a page of its own."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
# A code block comes first, so that what looks like a link inside one is passed over.
LINK = re.compile(r"(?s)```.*?```|\]\((?!\w+:)([^)#\s]+)(#[^)]*)?\)")
LANGUAGES = {".py": "python", ".c": "c", ".h": "c", ".toml": "toml", ".json": "json"}
LANGUAGES |= {".yaml": "yaml", ".rviz": "yaml", ".xml": "xml", ".urdf": "xml"}
UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add checkout/PATH.md for each file or folder that a page links to."""
    # Each page, with the folder from which its links count.
    waiting = [(page, (DOCS / page.src_uri).parent) for page in files.documentation_pages()]

    def page_of(target: Path) -> Path:
        if target.is_relative_to(DOCS):
            return target.with_suffix(".md") if target.suffix == ".ipynb" else target
        uri = f"checkout/{target.relative_to(ROOT).as_posix().replace('.', '_')}.md"
        if uri not in files.src_uris:
            hidden = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, uri, content=_shown(target), inclusion=hidden))
            waiting.append((files.src_uris[uri], target.parent))
        return DOCS / uri

    def relink(page: File, folder: Path) -> None:
        here = (DOCS / page.src_uri).parent

        def moved(link: re.Match[str]) -> str:
            target = (folder / (link[1] or "")).resolve()
            if not (link[1] and target.exists()) or (folder == here and DOCS in target.parents):
                return link[0]  # MkDocs checks those itself
            return f"]({Path(os.path.relpath(page_of(target), here)).as_posix()}{link[2] or ''})"

        page.content_string = LINK.sub(moved, page.content_string)

    while waiting:
        relink(*waiting.pop())


def _shown(target: Path) -> str:
    if target.suffix == ".md":
        return target.read_text("utf-8")
    parts = [f"{UNSEARCHED}# {target.relative_to(ROOT).as_posix()}"]
    if target.is_file():
        return "\n\n".join([*parts, _listing(target)])
    for path in sorted(target.rglob("*")):
        name = path.relative_to(target)
        if path.suffix in LANGUAGES and "build" not in name.parts:
            parts += [f"## `{name.as_posix()}`", _listing(path)]
    return "\n\n".join(parts)


def _listing(path: Path) -> str:
    return f"````{LANGUAGES.get(path.suffix, 'text')}\n{path.read_text('utf-8').rstrip()}\n````"
