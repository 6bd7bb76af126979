"""Makes a page for each config group, from its YAML files and their settings classes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from realward import registry

CONFIGS = Path(__file__).parents[2] / "configs"
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
WORDS = {"boolean": "true or false", "string": "text", "object": "a mapping"}
Schema = dict[str, Any]


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add config/GROUP.md for each group, and point the links of config.md to those pages."""
    page = files.src_uris["config.md"]
    pages = {"verbs": sorted(CONFIGS.glob("*.yaml"))}
    pages |= {folder.name: sorted(folder.rglob("*.yaml")) for folder in sorted(CONFIGS.iterdir())}
    for group, paths in pages.items():
        if paths:
            text = "\n\n".join([f"# {group}", *_options(group, paths)])
            files.append(File.generated(config, f"config/{group}.md", content=text))
            folder = "../configs" if group == "verbs" else f"../configs/{group}"
            page.content_string = page.content_string.replace(f"({folder})", f"(config/{group}.md)")


def _options(group: str, paths: list[Path]) -> Iterator[str]:
    """Each file as it is written. The first of each kind is followed by what its keys accept."""
    described = {None}
    for path in paths:
        name = path.relative_to(CONFIGS).with_suffix("").as_posix().removeprefix(f"{group}/")
        text = path.read_text("utf-8")
        yield f"## {name}\n\n```yaml\n{text}```"
        kind = (yaml.safe_load(text) or {}).get("kind")
        if group in registry.GROUPS and kind not in described:
            described.add(kind)
            schema = registry.settings_class(group, kind).model_json_schema()
            rows = [*_rows(group, schema, schema.get("$defs", {}))]
            if rows:
                yield f"The keys of the kind `{kind}`:"
                yield "\n".join(["| Key | Accepts |", "|---|---|", *rows])


def _rows(prefix: str, section: Schema, definitions: Schema) -> Iterator[str]:
    for name, schema in section["properties"].items():
        choices = [_resolved(choice, definitions) for choice in schema.get("anyOf", [schema])]
        inner = [choice for choice in choices if choice.get("properties")]
        if name != "kind" and len(choices) > len(inner):
            yield f"| `{prefix}.{name}` | {_accepted(schema, definitions)} |"
        for choice in inner:
            yield from _rows(f"{prefix}.{name}", choice, definitions)


def _resolved(schema: Schema, definitions: Schema) -> Schema:
    return definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _accepted(schema: Schema, definitions: Schema) -> str:
    """A JSON schema in words, such as "number > 0, or null"."""
    schema = _resolved(schema, definitions)
    if "anyOf" in schema:
        return ", or ".join(_accepted(choice, definitions) for choice in schema["anyOf"])
    if "enum" in schema or "const" in schema:
        values = schema.get("enum") or [schema["const"]]
        return ", ".join(f"`{json.dumps(value).strip(chr(34))}`" for value in values)
    if "prefixItems" in schema:
        return f"\\[{', '.join(_accepted(part, definitions) for part in schema['prefixItems'])}\\]"
    if "items" in schema:
        return f"a list (each: {_accepted(schema['items'], definitions)})"
    kind = schema.get("type", "anything")
    bounds = " and ".join(
        f"{sign} {schema[key]:,}" for key, sign in BOUNDS.items() if key in schema
    )
    return f"{WORDS.get(kind, kind)} {bounds}".strip()
