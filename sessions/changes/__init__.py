"""Applies, records and undoes changes to a checkout."""
