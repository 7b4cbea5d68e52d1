"""Runs commands where they see the checkout and the toolchains, and little else."""
