"""Reads Git data, without running any hook, filter or other program that a repository configures."""
