"""Finds files, text and symbols in a checkout."""
