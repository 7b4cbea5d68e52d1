import os
from importlib.metadata import version
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from tests.releases.saving import save_release  # noqa: E402

save_release(Path(__file__).with_name(version("repomcp")))
