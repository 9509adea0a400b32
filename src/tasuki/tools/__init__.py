"""Functions that a model can call."""

from tasuki.tools.base import Approval, Tool, Toolset, checked_name, tool

__all__ = ["Approval", "Tool", "Toolset", "checked_name", "tool"]
