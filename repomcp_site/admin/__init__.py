"""The owner's admin. Pages only read; every change is a POST that calls an operation."""
