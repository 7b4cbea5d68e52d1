"""Our PostgreSQL engine. Django looks for `base`."""
