"""A client of our own server, with no more rights than any other: for the stdio bridge and the self-test."""
