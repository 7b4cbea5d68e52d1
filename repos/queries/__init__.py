"""Answers to questions about a checkout: text search, symbols, relevant files and an overview."""
