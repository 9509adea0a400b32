"""Handoffs without a model call."""

from tasuki.routing.base import BaseRouter, Choice, Route
from tasuki.routing.examples import Example, examples_from_file, examples_from_threads
from tasuki.routing.router import Router

__all__ = [
    "BaseRouter",
    "Choice",
    "Example",
    "Route",
    "Router",
    "examples_from_file",
    "examples_from_threads",
]
