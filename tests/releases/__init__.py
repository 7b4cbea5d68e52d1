"""What each release promised and stored. `python -m tests.releases` adds today's; never change an earlier one."""
