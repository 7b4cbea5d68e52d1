"""Ways in from outside this machine. Each leads to the tunnel listener."""
