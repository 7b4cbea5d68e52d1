#!/usr/bin/env python
"""The `repomcp` commands, and Django's own beside them."""

from repomcp_site.cli.main import manage

if __name__ == "__main__":
    manage()
