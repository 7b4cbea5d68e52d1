"""Tunnels, which let clients outside this machine reach the tunnel listener."""
