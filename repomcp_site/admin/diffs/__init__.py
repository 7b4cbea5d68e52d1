"""A diff view that any page can use.

- `comparison` lines up two versions of a file, and `highlighting` colours a line and marks its changed words.
- `view` renders part of a comparison. Its markup serves both layouts; see diff.css and diff.js.
"""
