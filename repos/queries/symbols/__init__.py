"""Finds definitions and references by name, in tree-sitter's syntax trees. Types are not resolved."""
