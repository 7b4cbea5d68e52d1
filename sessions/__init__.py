"""Who holds which authority, and the work done under it."""
