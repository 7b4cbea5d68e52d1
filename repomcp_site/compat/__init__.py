"""Every patch of a library and every override of a private method, each with its reason.

tests/site/test_compat.py lists the library functions that they depend on, and fails when one changes.
"""
