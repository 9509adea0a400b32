"""The main path through the page, in the system's Firefox.

Playwright drives only its own build of Firefox, so this speaks Marionette, Firefox's WebDriver protocol.
"""

import json
import re
import shutil
import socket
import subprocess

import pytest

ENTER = "\ue007"


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._read()  # its greeting
        self.ask("NewSession", timeouts={"implicit": 60_000})

    def ask(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read()
        assert not error, error["message"]
        return result

    def find(self, xpath):
        """Wait for an element, and return its id."""
        [element] = self.ask("FindElement", using="xpath", value=xpath)["value"].values()
        return element

    def click(self, xpath):
        self.ask("ElementClick", id=self.find(xpath))

    def type(self, xpath, text):
        self.ask("ElementSendKeys", id=self.find(xpath), text=text)

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@pytest.fixture
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("Firefox is not on PATH.")
    profile = tmp_path_factory.mktemp("firefox")
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            port = next(found[1] for line in process.stdout if (found := re.search(r"on port (\d+)", line)))
            with (
                socket.create_connection(("127.0.0.1", int(port)), 120) as link,
                link.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()


def button(name):
    return f"//button[normalize-space() = '{name}' or @aria-label = '{name}']"


def field(label):
    return f"//*[@id = //label[. = '{label}']/@for]"


def test_draw_save_chat_and_trace(launch, firefox, folder):
    firefox.ask("Navigate", url=launch().link)
    firefox.click("//*[@id = 'member/tech']")
    firefox.type(field("Description"), "Fixes things.")
    firefox.click(button("Connect"))
    firefox.find(button("tech → triage: handoff"))
    firefox.click(button("Save"))
    firefox.find("//header[contains(., 'No changes to save')]")
    assert "    description: Fixes things.\n" in (folder / "team.yaml").read_text()

    firefox.type("//*[@aria-label = 'Message']", f"The app crashes.{ENTER}")
    firefox.find("//*[@role = 'log'][contains(., 'Please restart the app.')]")
    firefox.find("//*[@id = 'member/tech'][@aria-current = 'step']")
    firefox.click(button("Open this chat’s trace"))
    firefox.click("(//*[@role = 'treeitem'][contains(., 'tech')])[last()]")
    firefox.find("//*[@aria-label = 'What happened'][contains(., 'You are tech.')]")
