"""Changes to a working tree: planned in memory, journalled, then applied whole or not at all."""
