"""Takes the site's navigation from docs/index.md, so that there is one table of contents."""

import re
from pathlib import PurePosixPath
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import Files

ENTRY = re.compile(r"(?m)^(##+) (.*)|^\| \[(.*?)\]\((.*?)\)")


def on_files(files: Files, config: MkDocsConfig) -> None:
    """A heading is a section, and a link that begins a row of a table is a page of it."""
    sections: list[list[Any]] = [[{"Home": "index.md"}]]  # the open one at each depth
    uris = [page.src_uri for page in files.documentation_pages()]
    for hashes, heading, title, uri in ENTRY.findall(files.src_uris["index.md"].content_string):
        if hashes:
            del sections[len(hashes) - 1 :]
            sections.append([])
            sections[-2].append({heading: sections[-1]})
        else:  # the pages that are generated into a folder of its name come under it
            under = [
                {PurePosixPath(other).stem: other}
                for other in uris
                if other.startswith(uri.removesuffix(".md") + "/")
            ]
            sections[-1].append({title: [{"Overview": uri}, *under] if under else uri})
    config.nav = sections[0]
