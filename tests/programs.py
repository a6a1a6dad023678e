"""The installed programs, as a user runs them: those in CATENGINE_TEST_BIN, or else beside this Python."""

import os
import sys
from pathlib import Path

BIN = os.environ.get("CATENGINE_TEST_BIN", str(Path(sys.executable).parent))
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("CATENGINE", "PYTHONPATH"))}
ENVIRONMENT |= {"PATH": BIN + os.pathsep + os.environ["PATH"], "PYTHONUNBUFFERED": "1"}


def picture(page, name, height):
    if folder := os.environ.get("CATENGINE_TEST_PICTURES"):
        area = {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": height}
        page.screenshot(path=Path(folder, f"{name}.png"), clip=area, full_page=True)
