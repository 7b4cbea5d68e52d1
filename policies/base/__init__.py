"""Helpers for paths, signing and escaping text, which every other package uses."""
