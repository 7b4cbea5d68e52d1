"""Registered checkouts, and reading them under their policy."""

from repos.checkout.checkout import Checkout

__all__ = ["Checkout"]
