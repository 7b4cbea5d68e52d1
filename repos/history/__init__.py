"""Diffs, logs and blame, filtered by the policy."""
