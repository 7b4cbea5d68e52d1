"""Drivers that run Codex or Claude Code headless, with repomcp as the program's only access to files."""
