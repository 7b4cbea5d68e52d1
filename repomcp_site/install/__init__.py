"""This installation: its database, its running server, its sign-in links and its skills."""
