"""The web process: Daphne and its listeners."""
