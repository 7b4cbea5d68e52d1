"""Periodic background tasks, and health reports."""
