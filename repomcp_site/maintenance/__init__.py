"""Background upkeep, and health reports."""
