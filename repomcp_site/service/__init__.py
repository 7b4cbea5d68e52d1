"""Runs the server at login, under the system's own manager of services."""
