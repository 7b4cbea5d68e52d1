"""Workspaces, and the tasks and grants that they are opened under."""
