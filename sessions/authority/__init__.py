"""Decides whether a session, workspace or job may still act."""
