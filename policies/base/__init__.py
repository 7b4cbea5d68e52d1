"""Paths, signing and safe text: what every other package builds on."""
