"""Picks the files and functions that a question is about, with no model."""
