"""Runs the server at login, under systemd or launchd."""
