"""Decides what is allowed, and records the decision. Touches no checkout."""
