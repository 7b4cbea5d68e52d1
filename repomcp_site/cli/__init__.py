"""The commands. Each calls the same functions as the admin and the tools."""
