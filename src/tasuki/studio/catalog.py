"""The Python code and the servers that the page may pick from."""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from typing import NamedTuple

from tasuki import Tool, Toolset
from tasuki._utils.callbacks import required_arguments
from tasuki.teamfile import Document, TeamFileError, offered_tools
from tasuki.teamfile.resources import Resources
from tasuki.teamfile.spec import TeamSpec


class Allowed(NamedTuple):
    """What the page may use beyond the offers of the modules that the text lists.

    Attributes:
        modules: Modules that the command line names.
        tools: Import paths of tools that the file had when it was last read.
    """

    modules: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()


class Catalog:
    """All is by the name that a team file would use.

    Attributes:
        tools: Each tool or server. One that is known only by its import path is None.
        checks: What each function that could be a guardrail says of itself.
        unlisted: The module that must be added to `modules` before a name can be used.
    """

    def __init__(self, document: Document | None, allowed: Allowed) -> None:
        self.tools: dict[str, Tool | Toolset | None] = {}
        self.checks: dict[str, str] = {}
        self.unlisted: dict[str, str] = {}
        if document:
            self._add(document)
            for module in [module for module in allowed.modules if module not in document.spec.modules]:
                alone = TeamSpec(version=document.spec.version, modules=[module])
                self.unlisted |= dict.fromkeys(self._add(dataclasses.replace(document, spec=alone)), module)
        self.tools |= dict.fromkeys(allowed.tools)

    def _add(self, document: Document) -> set[str]:
        """Return the names that are new."""
        known = {*self.tools, *self.checks}
        with suppress(TeamFileError):  # the findings say why
            self.tools |= {name: tool for name, tool in offered_tools(document).items() if name not in known}
            for name, item in Resources(document).offers.items():
                is_function = not isinstance(item, Tool | Toolset | type)
                if name not in known and is_function and required_arguments(item) in (1, 2):
                    self.checks[name] = (item.__doc__ or "").strip().partition("\n")[0]
        return {*self.tools, *self.checks} - known
