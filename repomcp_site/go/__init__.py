"""Sends a prompt to another model, and waits for its report."""
