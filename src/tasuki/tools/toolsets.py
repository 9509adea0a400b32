"""Groups of tools that are listed at run time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tasuki.tools.base import Tool


class Toolset(ABC):
    """Tools that are known only at run time, such as a server's. `name` stands for it in errors."""

    name: str

    @abstractmethod
    async def tools(self) -> Sequence[Tool]:
        """The tools on offer now. It is asked at every step, so keep the objects while they are unchanged."""

    @abstractmethod
    async def aclose(self) -> None:
        """Let go of connections. The team calls this when it closes."""
