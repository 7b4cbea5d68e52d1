"""Commands and checks, which the worker runs. A job's state is kept in the database, never in the broker."""
