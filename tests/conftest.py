import os
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest

# A background job ignores SIGINT, and nohup SIGHUP. The programs that tests signal would inherit that, but
# they inherit no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

# Tests start hundreds of programs. Without bytecode, each would compile every library again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def router_runs():
    if not find_spec("onnxruntime"):
        pytest.skip("the router needs onnxruntime, which has no build for this Python")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test data: provider recordings and Banking77."""
    folder = os.environ.get("TASUKI_SHARED")
    if not folder:
        pytest.skip("set TASUKI_SHARED to the folder that holds recordings/ and data/")
    return Path(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI provides everything, so there a skip means that something went missing."""
    report = yield
    if report.skipped and os.environ.get("TASUKI_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped, though nothing may be: {report.longrepr}"
    return report
