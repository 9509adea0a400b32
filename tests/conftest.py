import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test data: provider recordings and Banking77."""
    folder = os.environ.get("TASUKI_SHARED")
    if not folder:
        pytest.skip("set TASUKI_SHARED to the folder that holds recordings/ and data/")
    return Path(folder)
