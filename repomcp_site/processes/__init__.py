"""Starts the web process, the worker and the tunnel, and keeps them running."""
