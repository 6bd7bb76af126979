"""XML files, read by defusedxml so that entities cannot expand."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import EntitiesForbidden
from defusedxml.ElementTree import DefusedXMLParser

from realward_hardware.errors import InputError
from realward_hardware.user_files import decode

_DECLARATION = re.compile(r"<\?xml\s[^<>]{0,200}\?>")
_OTHER_ENCODING = re.compile(rb"""\s*<\?xml\s[^<>]*?encoding\s*=\s*["'](?!utf)([\w.-]+)""", re.I)


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """Read an XML file's text, in the encoding that it declares. `what` is such as "the map"."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file, so it cannot be read as {what}.")
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(
                f"{path} has {size / 1e6:,.1f} MB, and the limit for {what} is "
                f"{max_bytes / 1e6:,.1f} MB. Split it, or cut out the part that you need."
            )
        content = path.read_bytes()
        declared = _OTHER_ENCODING.match(content)
        return content.decode(declared[1].decode()) if declared else decode(content)
    except OSError as error:
        raise InputError(f"Cannot read {what} {path}: {error.strerror}.") from None
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} is not in the encoding that it declares ({error}).") from None


def read_xml(path: Path, what: str, max_bytes: int) -> Element:
    """Read and parse an XML file, and return its root element."""
    return parse_xml(read_text(path, what, max_bytes), str(path))


def parse_xml(text: str, name: str) -> Element:
    """Parse XML text, and return its root element, with namespaces removed from all names."""
    # Editors put blank lines and licences before the declaration, which XML does not allow.
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text.lstrip("\ufeff"), 1)
    if not text.strip():
        raise InputError(f"{name} is empty.")
    parser = DefusedXMLParser(target=TreeBuilder())
    parser.parser.specified_attributes = True  # a DTD's defaults would go into every element
    try:
        parser.feed(text)
        root: Element = parser.close()
    except EntitiesForbidden as error:
        raise InputError(
            f"{name}: <!ENTITY {error.name[:40]}> is not allowed, since entities can expand "
            "without limit. Write the value out."
        ) from None
    except ParseError as error:
        raise InputError(f"{name} is not XML, or is damaged or cut short ({error}).") from None
    if "xmlns" in text:
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
    return root


def label(tag: str, identity: str | None = None) -> str:
    """An element's opening tag, shortened for a message."""
    return f"<{tag[:40]}>" if identity is None else f'<{tag[:40]} id="{identity[:40]}">'
