"""Tells text from binary, and decodes it so that encoding it again gives the same bytes."""

import codecs
import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Encoding:
    label: str
    codec: str
    errors: str = "surrogateescape"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, self.errors)


UTF8 = Encoding("", "utf-8")
_LOSSY_UTF8 = Encoding("UTF-8 with invalid bytes, lossy", "utf-8")
_WINDOWS_1252 = Encoding("Windows-1252", "cp1252")
_MARKED = (
    Encoding("", "utf-8", mark=codecs.BOM_UTF8),
    Encoding("UTF-16", "utf-16-le", "surrogatepass", codecs.BOM_UTF16_LE),
    Encoding("UTF-16", "utf-16-be", "surrogatepass", codecs.BOM_UTF16_BE),
)
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_DECODED_MULTIBYTE = re.compile("[\x80-\ud7ff\ue000-\U0010ffff]")
_UNDECODED = re.compile("[\ud800-\udfff]")


def decode(data: bytes) -> tuple[str, Encoding] | None:
    """None for a binary file."""
    for encoding in _MARKED:
        if data.startswith(encoding.mark):
            try:
                text = data[len(encoding.mark) :].decode(encoding.codec, encoding.errors)
            except UnicodeDecodeError:
                return None
            return None if "\0" in text else (text, encoding)
    if b"\0" in data:
        return None
    try:
        return data.decode(), UTF8
    except UnicodeDecodeError:
        text = data.decode(errors="surrogateescape")
    if _DECODED_MULTIBYTE.search(text):
        return text, _LOSSY_UTF8
    return data.decode("cp1252", "surrogateescape"), _WINDOWS_1252


def displayable(text: str) -> str:
    """Bytes that did not decode become replacement characters, one for one."""
    return text if text.isascii() else _UNDECODED.sub("\ufffd", text)
