"""Changes to a working tree: planned in memory, stored in the journal, then applied whole or not at all."""
