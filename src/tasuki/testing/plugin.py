"""Fixtures for pytest, which loads this module at every start. So it imports only what a test asks for."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

if TYPE_CHECKING:
    from tasuki.testing import Recording, ScriptedModel, StrictProvider

T = TypeVar("T")

_OPEN = pytest.StashKey[ExitStack]()


@pytest.fixture
def scripted_model(request: pytest.FixtureRequest) -> Callable[..., ScriptedModel]:
    """Makes a `ScriptedModel`. The test fails if it leaves a step unused."""
    from tasuki.testing import ScriptedModel

    return lambda script, **options: _for_this_test(request, ScriptedModel(script, **options))


@pytest.fixture
def strict_provider(request: pytest.FixtureRequest) -> Callable[..., StrictProvider]:
    """Starts a `StrictProvider`. The test fails if it leaves a step unused, or a request is refused."""
    from tasuki.testing import StrictProvider

    return lambda script, **options: _for_this_test(request, StrictProvider(script, **options))


@pytest.fixture
def replay(request: pytest.FixtureRequest) -> Recording:
    """Answers this test's model calls from recordings/MODULE/TEST.yaml. TASUKI_RECORD=1 writes that file."""
    from tasuki.testing import Recording

    name = request.node.nodeid.partition("::")[2].replace("::", ".")
    if not re.fullmatch(r"[\w.]{1,120}", name):  # parameters may differ only in what a file name cannot hold
        name = re.sub(r"[^\w.]+", "-", name)[:100].rstrip("-") + f"-{zlib.crc32(name.encode()):08x}"
    folder = request.path.parent / "recordings" / request.path.stem
    return _for_this_test(request, Recording(folder / f"{name}.yaml"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, Any]:
    """End the `with` blocks as part of the test. A fixture's teardown is not told whether the test failed."""
    with item.stash.setdefault(_OPEN, ExitStack()):
        return (yield)


def _for_this_test(request: pytest.FixtureRequest, manager: AbstractContextManager[T, None]) -> T:
    stack: ExitStack = request.node.stash.setdefault(_OPEN, ExitStack())
    # If another fixture fails, the test never runs and the blocks are still open.
    request.addfinalizer(lambda: stack.__exit__(RuntimeError, RuntimeError("The test did not run."), None))
    return stack.enter_context(manager)
