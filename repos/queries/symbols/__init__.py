"""Definitions and references, by name, from tree-sitter's syntax trees. No types are resolved."""
