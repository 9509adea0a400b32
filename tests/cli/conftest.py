import pytest
from cli.executable import Tasuki


@pytest.fixture
def tasuki(tmp_path):
    return Tasuki(tmp_path)
