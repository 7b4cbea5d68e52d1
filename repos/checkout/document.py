"""A file's content as a client may see it: decoded, masked, and with plain line ends."""

import hashlib
from functools import cached_property

from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules.masking import MASK, Span, replace_spans, secret_spans
from repos.checkout.encodings import UTF8, decode, displayable

SHORT_HASH_DIGITS = 16
# In searches a secret is this one character, which no pattern can tell from any other secret.
SECRET = "\uffff"


class Document:
    def __init__(self, path: str, data: bytes, *, masked: bool) -> None:
        self.path = path
        self.data = data
        self._masked = masked
        decoded = decode(data)
        self.is_text = decoded is not None
        self.raw_text, self.encoding = decoded or ("", UTF8)

    def require_text(self) -> "Document":
        if not self.is_text:
            size = f"{len(self.data):,} bytes, sha256 {self.short_hash}"
            raise Refusal(Code.NOT_TEXT, f"{quoted(self.path)} is a binary file ({size}). Only text can be read.")
        return self

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def short_hash(self) -> str:
        return self.sha256[:SHORT_HASH_DIGITS]

    @cached_property
    def secrets(self) -> list[Span]:
        return secret_spans(self.raw_text) if self._masked else []

    @cached_property
    def text(self) -> str:
        return self._shown(MASK)

    @cached_property
    def searchable(self) -> str:
        return self._shown(SECRET) if self.secrets else self.text

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n") if self.text else []

    def masked_bytes(self) -> bytes:
        return self.encoding.encode(replace_spans(self.raw_text, self.secrets)) if self.secrets else self.data

    def _shown(self, secret: str) -> str:
        text = replace_spans(self.raw_text, self.secrets, secret) if self.secrets else self.raw_text
        return displayable(text.replace("\r\n", "\n") if "\r" in text else text)
