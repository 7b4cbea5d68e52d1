"""Tells text from binary, and decodes it so that encoding it again gives the same bytes."""

import codecs
import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Encoding:
    """How a text file is stored."""

    # The name that results show. It is empty for valid UTF-8.
    label: str
    codec: str
    errors: str = "surrogateescape"
    # The byte order mark (BOM) that the file starts with, if any.
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec, self.errors)


UTF8 = Encoding("", "utf-8")
_LOSSY_UTF8 = Encoding("UTF-8 with invalid bytes, lossy", "utf-8")
WINDOWS_1252 = Encoding("Windows-1252", "cp1252")
_ENCODINGS_WITH_BOM = (
    Encoding("", "utf-8", bom=codecs.BOM_UTF8),
    Encoding("UTF-16", "utf-16-le", "surrogatepass", codecs.BOM_UTF16_LE),
    Encoding("UTF-16", "utf-16-be", "surrogatepass", codecs.BOM_UTF16_BE),
)
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_DECODED_MULTIBYTE = re.compile("[\x80-\ud7ff\ue000-\U0010ffff]")
_UNDECODED = re.compile("[\ud800-\udfff]")


def decode(data: bytes) -> tuple[str, Encoding] | None:
    """Returns a file's text and encoding, or None if the file is binary."""
    for encoding in _ENCODINGS_WITH_BOM:
        if data.startswith(encoding.bom):
            return _decode_after_bom(data, encoding)
    if b"\0" in data:
        return None
    try:
        return data.decode(), UTF8
    except UnicodeDecodeError:
        text = data.decode(errors="surrogateescape")
    # A valid multibyte sequence suggests damaged UTF-8 rather than a single-byte encoding.
    if _DECODED_MULTIBYTE.search(text):
        return text, _LOSSY_UTF8
    return data.decode(WINDOWS_1252.codec, WINDOWS_1252.errors), WINDOWS_1252


def displayable(text: str) -> str:
    """Returns the text with one replacement character for each byte that could not be decoded."""
    return text if text.isascii() else _UNDECODED.sub("\ufffd", text)


def _decode_after_bom(data: bytes, encoding: Encoding) -> tuple[str, Encoding] | None:
    try:
        text = data.removeprefix(encoding.bom).decode(encoding.codec, encoding.errors)
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else (text, encoding)
