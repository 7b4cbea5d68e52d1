"""Hands queued tasks to Celery."""

import logging
from typing import Any

_MESSAGE_LIFETIME_S = 600

logger = logging.getLogger(__name__)


def send_to_worker(*, task: str, ids: tuple[str | int, ...], **_: Any) -> None:
    """Sends a task's message to the broker. A failure is only logged, because housekeeping sends it again."""
    try:
        # Imported here because loading Celery is slow, and most commands never queue a task.
        from repomcp_site.worker.app import app

        app.send_task(task, ids, retry=False, ignore_result=True, expires=_MESSAGE_LIFETIME_S)
    except Exception as error:
        logger.warning("The broker did not accept a message (%s). It will be sent again.", type(error).__name__)
