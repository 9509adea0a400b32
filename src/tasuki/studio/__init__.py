"""The studio: a local page on which to draw a team, talk to it and read its traces.

The page, whose source is in the repository's `studio/` folder, only shows and asks. The logic is all here.
"""

from tasuki.errors import MissingExtra

try:
    from tasuki.studio.app import create_studio
except MissingExtra as error:
    raise MissingExtra("The studio", "studio") from error
from tasuki.studio.draft import Draft
from tasuki.studio.served import add_inbox
from tasuki.studio.workspace import Workspace

__all__ = ["Draft", "Workspace", "add_inbox", "create_studio"]
