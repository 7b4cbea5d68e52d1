from django.apps import AppConfig

from repomcp_site.worker.sending import send_to_worker
from repos.system.task_queue import task_queued


class SiteConfig(AppConfig):
    name = "repomcp_site"

    def ready(self) -> None:
        task_queued.connect(send_to_worker)
