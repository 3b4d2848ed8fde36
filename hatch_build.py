"""Puts the four top-level folders inside the `metercast` package of a wheel.

In a checkout, links such as `metercast/stream` do that. Git writes them as plain files on Windows, and a source archive
leaves them out, so a wheel takes the folders themselves. An editable install follows the links and copies nothing.
"""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FoldersIntoPackage(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            build_data["force_include"] |= {folder: f"metercast/{folder}" for folder in self.config["folders"]}
