"""Loading a page in a real browser."""

import os
import shutil
import subprocess

from tests.support.environment import require


def in_a_browser(address, folder):
    """The page's DOM, as Chromium has it once loaded."""
    require(browser := shutil.which("chromium"), "needs Chromium: `apt install chromium`")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *flags, "--dump-dom", address]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
