"""Takes the manual's screenshots. Given a folder as its argument, it saves one of every page there instead."""

import os
import sys
import tempfile
from pathlib import Path

import django

DOCS = Path(__file__).parents[1] / "docs"
PHONE = {"viewport": {"width": 390, "height": 800}}
DARK = {"color_scheme": "dark"}
BROWSER_OPTIONS = {"light": {}, "dark": DARK, "phone-light": PHONE, "phone-dark": {**PHONE, **DARK}}
# Time for a page's script to rewrite its timestamps.
SETTLE_MS = 300


def main(output_folder):
    # These modules use Django's models, so they can be imported only after django.setup().
    from repomcp_site.install.database import prepare_database
    from tests.support.browser import chromium, owner_page
    from tests.support.crowd import create_crowd
    from tests.support.draft_scene import create_draft_scene
    from tests.support.scene import FIXED_PAGES, create_scene
    from tests.support.servers import serving

    def capture(appearance, files_by_path):
        with owner_page(browser, **BROWSER_OPTIONS[appearance]) as page:
            for path, file in files_by_path.items():
                page.goto(page.home + path)
                page.wait_for_timeout(SETTLE_MS)
                page.screenshot(path=file, full_page=output_folder is not None)

    prepare_database()
    with serving() as server, chromium() as browser, tempfile.TemporaryDirectory() as checkouts:
        if output_folder is None:
            draft = create_draft_scene(server, Path(checkouts))
            capture("light", {f"drafts/{draft.pk}/": DOCS / "draft.png"})
            scene = create_scene(server, Path(checkouts))
            capture("light", {"": DOCS / "home.png", scene.task_page: DOCS / "task.png"})
            return
        capture("light", output_files(output_folder, "empty", FIXED_PAGES))
        pages = create_crowd(server, Path(checkouts))
        for appearance in BROWSER_OPTIONS:
            capture(appearance, output_files(output_folder, appearance, pages))


def output_files(folder, prefix, paths):
    """Returns the file for each page's screenshot, by the page's path."""
    return {path: folder / f"{prefix}-{path.replace('/', '-')}.png" for path in paths}


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
