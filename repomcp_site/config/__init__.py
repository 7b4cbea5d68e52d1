"""Helpers for settings.py: the state folder, the database, the channel layer and logging."""
