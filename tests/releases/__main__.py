import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from tests.releases.saving import save_release  # noqa: E402
from tests.support.postgres import ON_POSTGRES  # noqa: E402

save_release(Path(__file__).with_name(version("repomcp")))
if not ON_POSTGRES:
    on_postgres = {**os.environ, "REPOMCP_TEST_DATABASE": "postgresql"}
    subprocess.run([sys.executable, "-m", __package__], env=on_postgres, check=True)
