"""Finds what is wrong with an install."""
