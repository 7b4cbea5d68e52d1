"""Hands work to the worker. A message holds only ids and may be lost: housekeeping sends it again."""

import logging
from functools import partial

from django.conf import settings
from django.db import transaction
from django.utils.module_loading import import_string

logger = logging.getLogger(__name__)


def enqueue(task: str, *ids: str | int) -> None:
    transaction.on_commit(partial(_send, task, ids))


def _send(task: str, ids: tuple[str | int, ...]) -> None:
    try:
        import_string(settings.CELERY_APP).send_task(task, ids, retry=False, ignore_result=True, expires=600)
    except Exception as error:
        logger.warning("The broker took no message (%s). It will be sent again.", type(error).__name__)
