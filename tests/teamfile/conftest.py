from textwrap import dedent

import pytest

from tasuki import load_team
from tasuki.teamfile import TeamFileError


@pytest.fixture
def write(tmp_path):
    """Write a file, with `version: 1` as the last line of a team file so that lines count from the text."""

    def write(text, name="team.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n") + ("\nversion: 1\n" if name.endswith(".yaml") else ""))
        return path

    return write


@pytest.fixture
def refusal(write):
    def refusal(text):
        with pytest.raises(TeamFileError) as caught:
            load_team(write(text))
        return caught.value

    return refusal
