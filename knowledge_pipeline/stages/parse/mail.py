"""EML: a mail's headers, its body, and each attachment that some reader knows."""

from collections.abc import Iterator
from copy import replace
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import cast

from knowledge_pipeline.model.canonical import Element, Parsed, Place
from knowledge_pipeline.model.errors import ParseError
from knowledge_pipeline.model.formats import format_of
from knowledge_pipeline.model.text import normalize
from knowledge_pipeline.stages.parse import limits
from knowledge_pipeline.stages.parse.flow import text_of
from knowledge_pipeline.stages.parse.html import read_page
from knowledge_pipeline.stages.parse.plain import read_text
from knowledge_pipeline.stages.parse.worker import parse_bytes

_HEADERS = ("Subject", "From", "To", "Cc", "Date")  # never Bcc, which the recipients did not see


def read_mail(data: bytes) -> Parsed:
    message = _message(data)
    if not any(name in message for name in (*_HEADERS, "Content-Type")):
        raise ValueError("it has no mail headers")
    return Parsed(tuple(_mail(message, 0)), _header(message, "Subject"))


def _message(data: bytes) -> EmailMessage:
    return message_from_bytes(data.removeprefix("\ufeff".encode()).lstrip(), policy=policy.default)


def _header(message: EmailMessage, name: str) -> str:
    raw = next((str(value) for key, value in message.raw_items() if key.lower() == name.lower()), "")
    if not raw.isascii():  # older programs write headers in the body's charset, without saying so
        raw = text_of(raw.encode("utf-8", "surrogateescape"), message.get_content_charset())
    return " ".join(str(policy.default.header_factory("Subject", " ".join(raw.split()))).split())


def _mail(message: EmailMessage, depth: int) -> Iterator[Element]:
    if depth > limits.MAX_MAIL_NESTING:
        raise limits.too_large(f"{limits.MAX_MAIL_NESTING} levels of attached mail")
    parts = list(_parts(message))
    names = [normalize(part.get_filename() or "") for part in parts]
    headers = {**{name: _header(message, name) for name in _HEADERS}, "Attachments": ", ".join(filter(None, names))}
    body = [Element("paragraph", "\n".join(f"{name}: {value}" for name, value in headers.items() if value), Place())]
    attached: list[Element] = []
    for number, (part, name) in enumerate(zip(parts, names, strict=True), 1):
        kind = part.get_content_type()
        if kind in ("text/plain", "text/html") and not name:
            text = text_of(_bytes(part), part.get_content_charset())
            parsed = read_page(text, keep_navigation=True) if kind == "text/html" else read_text(text.encode())
            body += parsed.elements
        else:
            attached += (_within(name or f"part {number}", element) for element in _attachment(part, name, depth))
    # A body's lines are not those of the file, where it is encoded.
    yield from (replace(element, place=Place(blocks=(n, n)), rows=()) for n, element in enumerate(body, 1))
    yield from attached


def _parts(part: EmailMessage) -> Iterator[EmailMessage]:
    """The leaves that a mail program shows: of alternatives, only the richest that holds anything."""
    kind = part.get_content_type()
    if kind == "multipart/encrypted" or kind.endswith("pkcs7-mime"):
        raise ParseError("encrypted", "it is wrapped in S/MIME or PGP", "Save an unwrapped copy from the mail program.")
    if any(type(defect).__name__ == "CloseBoundaryNotFoundDefect" for defect in part.defects):
        raise limits.truncated()
    if part.get_content_maintype() != "multipart":
        yield part
        return
    children = [cast(EmailMessage, child) for child in part.iter_parts()]
    if not children:
        raise limits.partial("its parts are not where its header says")
    if kind == "multipart/alternative":
        shown = [child for child in children if child.is_multipart() or _is_body(child)]
        children = [child for child in children if child.get_filename() or child in shown[-1:]]
    for child in children:
        yield from _parts(child)


def _is_body(part: EmailMessage) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and bool(_bytes(part).strip())


def _bytes(part: EmailMessage) -> bytes:
    return cast(bytes, part.get_payload(decode=True) or b"")


def _attachment(part: EmailMessage, name: str, depth: int) -> list[Element]:
    """One that cannot be read is marked, and does not take the mail with it."""
    format = format_of(name)
    if part.get_content_type() == "message/rfc822":
        return list(_mail(cast(EmailMessage, part.get_payload(0)), depth + 1))
    if format == "eml":
        return list(_mail(_message(_bytes(part)), depth + 1))
    if not format or (format == "image" and not part.is_attachment()):  # logos and signatures
        return []
    try:
        return list(parse_bytes(_bytes(part), format).elements)
    except ParseError:
        return [Element("unread", "", Place())]


def _within(name: str, element: Element) -> Element:
    def moved(place: Place) -> Place:
        return replace(place, attachment=f"{name}/{place.attachment}" if place.attachment else name)

    return replace(element, place=moved(element.place), rows=tuple(map(moved, element.rows)))
