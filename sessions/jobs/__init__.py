"""Commands and checks, run by the worker. The database is the truth about each."""
