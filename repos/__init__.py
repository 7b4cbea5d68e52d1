"""Everything that touches a checkout or a forge."""
