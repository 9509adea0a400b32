"""Handoffs without a model call."""

from tasuki.routing.base import BaseRouter, Choice, Route
from tasuki.routing.router import Router

__all__ = ["BaseRouter", "Choice", "Route", "Router"]
