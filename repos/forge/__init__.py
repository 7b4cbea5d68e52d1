"""Pull requests and CI, through the owner's own gh and glab."""
