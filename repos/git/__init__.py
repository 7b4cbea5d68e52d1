"""Git, with whatever a repository could make it run switched off."""
