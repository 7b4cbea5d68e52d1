"""Values that tend to break parsers, and a random source that picks them and corrupts messages."""

import random

_PATHS = ["", " ", ".", "..", "/", "../x", "a.py/", "a.py/x", "src", "~", "-", "--help"]
_CONTROL_CHARACTERS = ["\0", "a\0b", "\n", "a\nb", "\x1b[2J"]
_UNICODE = ["\ud800", "\uffff", "\u202e", "é", "e\u0301", "İß", "😀"]
_FORMATS_AND_QUOTES = ["%", "%s%n", "{0}", "{{x}}", "'", '"', "\\", "$(x)", "`x`"]
_GLOBS = ["*", "**", "!", "[", "[z-a]", "{a,{b,", "{a,b}" * 30]
_REGULAR_EXPRESSIONS = ["(", "(a+)+$", "a{1000}{1000}", "(?<=a)", "\\C", "\\p{", "|"]
_GIT_REFS = ["HEAD", "HEAD~9", "HEAD:a.py", "@{", "main..HEAD", "^"]
_RANGES = ["a.py:0-0", "a.py:9-1", "a.py:" + "9" * 5000, ":", "#char=9"]
_JSON_TEXTS = ["0", "-1", "1e999", "NaN", "null", "[]", "[[", '{"a":', "[" * 5000]
_LONG_TEXTS = ["x" * 300, "x/" * 2000, "é" * 5000, "9" * 5000]
ODD_TEXTS = [
    *_PATHS,
    *_CONTROL_CHARACTERS,
    *_UNICODE,
    *_FORMATS_AND_QUOTES,
    *_GLOBS,
    *_REGULAR_EXPRESSIONS,
    *_GIT_REFS,
    *_RANGES,
    *_JSON_TEXTS,
    *_LONG_TEXTS,
]

_NUMBERS = [0, -1, 1, 2**31, 2**63, -(2**70), 0.5, 1e308]
_CONTAINERS = [[], {}, [None], [[]], {"": {}}, ["a.py"] * 60]
_ODD_NON_TEXTS = [None, True, False, *_NUMBERS, *_CONTAINERS]


class Fuzzer(random.Random):
    """A seeded random source of bad input."""

    def chance(self, probability):
        """Returns True with this probability."""
        return self.random() < probability

    def odd_value(self):
        """Returns an odd text half of the time, and otherwise an odd JSON value of another type."""
        return self.choice(self.choice([ODD_TEXTS, _ODD_NON_TEXTS]))

    def corrupt_object(self, message):
        """Returns the dictionary with a key removed, with an odd value, wrapped in a list, or unchanged."""
        key = self.choice([*message, "extra"])
        roll = self.random()
        if roll < 0.15:
            return {name: value for name, value in message.items() if name != key}
        if roll < 0.55:
            return {**message, key: self.odd_value()}
        if roll < 0.58:
            return [message]
        return message

    def corrupt_bytes(self, text):
        """Returns the text as bytes: usually unchanged, but sometimes truncated, garbled or replaced."""
        data = text.encode()
        position = self.randrange(len(text) + 1)
        roll = self.random()
        if roll < 0.06:
            return data[:position]
        if roll < 0.14:
            return data[:position] + self.randbytes(self.choice([1, 3])) + data[position + 1 :]
        if roll < 0.18:
            return self.choice([b"", b"[" * 70_000, text.encode("utf-8-sig"), text.encode("utf-16")])
        return data
