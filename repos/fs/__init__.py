"""The working tree, reached through open folders and never through a link."""
