"""Handoffs without a model call."""

from tasuki.routing.base import BaseRouter, Choice, Route
from tasuki.routing.examples import Example, SuspectExample, examples_from_file, examples_from_threads
from tasuki.routing.router import Router, as_router

__all__ = [
    "BaseRouter",
    "Choice",
    "Example",
    "Route",
    "Router",
    "SuspectExample",
    "as_router",
    "examples_from_file",
    "examples_from_threads",
]
