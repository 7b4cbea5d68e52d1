"""Parsers for source code and regular expressions. They take text and read no files."""
