from django.db.backends.postgresql import base

# "repomcp" as a number. Advisory locks belong to one database.
_WRITERS_LOCK = int.from_bytes(b"repomcp")


class DatabaseWrapper(base.DatabaseWrapper):
    """Transactions take turns, as on SQLite, so what one has checked still holds when it writes.

    That costs little: nearly all of them add to the audit's chain, which has one end.
    """

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        if not autocommit:
            try:
                with self.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITERS_LOCK])
            except BaseException:
                # Otherwise it would stay outside autocommit, with nobody to commit.
                self.close()
                raise
