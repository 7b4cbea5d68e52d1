"""The owner's admin site. Pages only read; every change is a POST to an action, which calls one operation."""
