"""A database engine for PostgreSQL. Django requires its code to be in a module named `base`."""
