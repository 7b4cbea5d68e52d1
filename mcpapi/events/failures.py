"""Turns an exception that ends a stream of updates into what the client is told."""

import logging
import traceback

from django.db import DatabaseError, InterfaceError

from policies.refusal import Code, Refusal

logger = logging.getLogger(__name__)


def report_failure(error: Exception) -> Refusal:
    """Logs an unexpected error, and returns the Refusal to send: UNAVAILABLE for the database, otherwise INTERNAL."""
    stack = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    if isinstance(error, DatabaseError | InterfaceError):
        logger.error("%s: %s\n%s", type(error).__name__, error, stack)
        return Refusal(Code.UNAVAILABLE, "The database is unavailable. Connect again in a moment.")
    # The message is not logged, because it could quote a repository's content.
    logger.error("%s\n%s", type(error).__name__, stack)
    return Refusal(Code.INTERNAL, "repomcp failed on this connection. Its log has the cause; tell the owner.")
