"""Finds files by name (glob) and by content (grep)."""
