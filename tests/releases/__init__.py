"""Snapshots of each release: its public interface, and a state folder that it wrote.

`python -m tests.releases` saves the snapshot of the current version. Never edit a saved one.
"""
