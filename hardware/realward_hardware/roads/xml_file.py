"""XML as people save it, without entities, and with messages that say where it is broken."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from realward_hardware.errors import InputError
from realward_hardware.user_files import decode

_DECLARATION = re.compile(r"<\?xml\s[^<>]{0,200}\?>")
_CUT_SHORT = {
    expat.errors.codes[reason]
    for reason in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """`what` is the kind of file, as in "the map"."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file, so it cannot be read as {what}.")
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(
                f"{path} has {size / 1e6:,.1f} MB, and the limit for {what} is "
                f"{max_bytes / 1e6:,.1f} MB. Split it, or cut out the part that you need."
            )
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {what} {path}: {error.strerror}.") from None


def read_xml(path: Path, what: str, max_bytes: int) -> Element:
    return parse_xml(read_text(path, what, max_bytes), str(path))


def parse_xml(text: str, name: str) -> Element:
    """The root element, with no namespaces in the names of elements or attributes."""
    # The text is already decoded, and expat refuses a declaration after a blank line or a comment.
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text.lstrip("\ufeff"), 1)
    if "\0" in text[:200]:
        raise InputError(f"{name} is not XML text. Unpack it, or save it as UTF-8.")
    if not text.strip():
        raise InputError(f"{name} is empty.")

    def refuse_entity(entity: str, *_: object) -> None:
        raise InputError(
            f"{name}, line {parser.CurrentLineNumber}: <!ENTITY {entity[:40]}> is not allowed, "
            "since entities can expand without limit. Write the value out."
        )

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.specified_attributes = True  # a DTD's defaults would be copied into every element
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        problem = (
            "the file ends early. Copy or export it again"
            if error.code in _CUT_SHORT
            else f"this is not well-formed XML ({expat.ErrorString(error.code)})"
        )
        raise InputError(f"{name}, line {error.lineno}{_open_at_error(text)}: {problem}.") from None
    root = builder.close()
    if "xmlns" in text:
        for element in root.iter():
            element.tag = element.tag.rpartition(":")[2]
            element.attrib = {
                key.rpartition(":")[2]: value
                for key, value in element.items()
                if not key.startswith("xmlns")
            }
    return root


def label(tag: str, identity: str | None = None) -> str:
    """An element as messages name it."""
    return f"<{tag[:40]}>" if identity is None else f'<{tag[:40]} id="{identity[:40]}">'


def _open_at_error(text: str) -> str:
    """Parses again, so that sound files do not pay for keeping track."""
    opened: list[tuple[str, str | None]] = []
    parser = expat.ParserCreate()
    parser.specified_attributes = True
    parser.StartElementHandler = lambda tag, values: opened.append((tag, values.get("id")))
    parser.EndElementHandler = lambda _: opened.pop()
    try:
        parser.Parse(text, True)
    except expat.ExpatError:
        named = [entry for entry in opened[:-1] if entry[1] is not None][:2] + opened[-1:]
        if named:
            return ", in " + " ".join(label(*entry) for entry in named)
    return ""
