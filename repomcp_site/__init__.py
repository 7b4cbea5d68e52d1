"""Assembles the product, and operates it."""
