"""Functions that a model can call."""

from tasuki.tools.base import Approval, Condition, Tool, ToolOptions, check_condition, checked_name
from tasuki.tools.decorator import tool
from tasuki.tools.toolsets import Toolset

__all__ = [
    "Approval",
    "Condition",
    "Tool",
    "ToolOptions",
    "Toolset",
    "check_condition",
    "checked_name",
    "tool",
]
