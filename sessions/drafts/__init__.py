"""What models and the owner do with drafts: open, sync, finish, comment, land, discard and restore."""
