"""Live status updates."""
