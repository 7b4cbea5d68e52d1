from django.db.backends.postgresql import base

# The advisory lock's key: "repomcp" as a number. Each database has its own advisory locks.
_WRITERS_LOCK = int.from_bytes(b"repomcp")


class DatabaseWrapper(base.DatabaseWrapper):
    """Django's PostgreSQL backend, changed to run one transaction at a time, as SQLite does.

    The code relies on that: what a transaction has checked must still be true when it writes. It costs little,
    because nearly every transaction appends to the audit log's hash chain, which needs a lock anyway.
    """

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        """Sets autocommit. Turning it off, as an outermost `atomic` block does, waits for the database-wide lock."""
        super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        if not autocommit:
            try:
                with self.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITERS_LOCK])
            except BaseException:
                # Otherwise the connection would stay out of autocommit, and later writes would never be committed.
                self.close()
                raise
