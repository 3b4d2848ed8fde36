"""Loading a page in a real browser."""

import os
import subprocess

from tests.support.waiting import HANG_S

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def loaded_dom(browser, address, folder):
    """Return the page's DOM, as Chromium has it once loaded. Its profile goes into the folder."""
    command = [browser, *FLAGS, f"--user-data-dir={folder / 'profile'}"]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    command += ["--dump-dom", address]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=HANG_S).stdout
