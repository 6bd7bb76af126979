"""Shows each notebook as a page, with its stored outputs. Nothing is run."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add NAME.md beside each NAME.ipynb, and point the other pages' links to it."""
    for page in files.documentation_pages():
        page.content_string = re.sub(r"(\]\([\w./]+)\.ipynb", r"\1.md", page.content_string)
    for notebook in [file for file in files if file.src_uri.endswith(".ipynb")]:
        path = PurePosixPath(notebook.src_uri)
        parts = [*_blocks(json.loads(notebook.content_string))]
        parts.insert(1, f"[Download this notebook]({path.name})")
        files.append(
            File.generated(config, str(path.with_suffix(".md")), content="\n\n".join(parts))
        )


def _blocks(notebook: dict[str, Any]) -> Iterator[str]:
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        yield f"```python\n{source}\n```" if cell["cell_type"] == "code" else source
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            if "image/png" in data:
                encoded = "".join(data["image/png"]).strip()
                yield f"![The output of the cell above](data:image/png;base64,{encoded})"
            else:
                text = "".join(output.get("text") or data["text/plain"])
                yield f"```text\n{text.rstrip()}\n```"
