"""Takes the README's two screenshots. Given a folder, it puts one of every page there instead."""

import os
import sys
import tempfile
from pathlib import Path

import django

DOCS = Path(__file__).parents[1] / "docs"
LOOKS = {"light": {}, "narrow-dark": {"color_scheme": "dark", "viewport": {"width": 420, "height": 800}}}


def main(everything):
    from repomcp_site.install.database import prepare_database
    from tests.support.browser import chromium, owner_page
    from tests.support.scene import LISTS, set_scene
    from tests.support.servers import serving

    def take(look, paths):
        with owner_page(browser, **LOOKS[look]) as page:
            for path, target in paths.items():
                page.goto(page.home + path)
                page.wait_for_timeout(300)
                page.screenshot(path=target, full_page=bool(everything))

    prepare_database()
    with serving() as server, chromium() as browser, tempfile.TemporaryDirectory() as folder:
        if everything:
            take(
                "light",
                {
                    path: everything / f"empty-{path.replace('/', '-')}.png"
                    for path in ("", *(f"{each}/" for each in LISTS.split()))
                },
            )
        pages = set_scene(server, Path(folder)).pages
        for look in LOOKS if everything else ():
            take(look, {path: everything / f"{look}-{path.replace('/', '-')}.png" for path in pages})
        if not everything:
            take(
                "light",
                {
                    "": DOCS / "home.png",
                    next(path for path in pages if path.startswith("tasks/") and path != "tasks/"): DOCS / "task.png",
                },
            )


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
