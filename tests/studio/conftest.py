import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from studio import launcher, shop
from tasuki.studio import Draft
from tasuki.testing import StrictProvider

AXE = Path(__file__).parents[2] / "studio" / "node_modules" / "axe-core" / "axe.min.js"
# axe reads the page over several frames, so a finding counts only if the page stood still meanwhile.
RUN_AXE = """async (rules) => {
  for (let tries = 1; ; tries++) {
    for (const animation of document.getAnimations()) {
      if (animation.effect.getComputedTiming().endTime !== Infinity) animation.finish();
    }
    let hasChanged = false;
    const observer = new MutationObserver(() => (hasChanged = true));
    observer.observe(document.body, { subtree: true, attributes: true, childList: true });
    const { violations } = await axe.run({ ...rules, preload: false, resultTypes: ["violations"] });
    observer.disconnect();
    if (!violations.length || !hasChanged || tries === 5) return violations;
  }
}"""
# The page polls each second, and its cards settle for half of one. No test needs to sit through that.
HURRY = """{
  const later = setTimeout;
  window.setTimeout = (work, ms, ...rest) => later(work, ms === 500 || ms === 1000 ? ms / 4 : ms, ...rest);
}"""
CHROMIUMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]  # quickest first
HERE = ("http://127.0.0.1:", "blob:http://127.0.0.1:")


class Studio:
    """`tasuki studio`, as a process of its own."""

    def __init__(self, folder, environment, arguments):
        self.command = [sys.executable, "-m", "tasuki"]
        self.place = {"cwd": folder, "env": environment, "text": True}
        self.process, self._output = launcher.start(
            folder, environment, ["studio", *arguments, "--port", "0"]
        )
        found = next(found for line in self._output if (found := re.search(r"(http\S+)/#token=(\S+)", line)))
        self.link, self.origin, self.token = found.group(0, 1, 2)
        headers = {"authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(base_url=f"{self.origin}/api", headers=headers, trust_env=False, timeout=60)

    def run(self, *arguments):
        """Another `tasuki` command, in the same folder."""
        return subprocess.run([*self.command, *arguments], capture_output=True, **self.place)

    def close(self):
        self.api.close()
        self.process.terminate()
        self.process.join(timeout=30)
        self._output.close()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shop_tools.py").write_text(shop.TOOLS)
    (tmp_path / "team.yaml").write_text(shop.TEAM)
    return tmp_path


@pytest.fixture
def draft(folder):
    return Draft(folder / "team.yaml")


@pytest.fixture
def launch(folder):
    """Starts a studio whose only model is the shop's, on the loopback interface."""
    with StrictProvider([shop.play], repeat=True) as provider, ExitStack() as stack:
        environment = {k: v for k, v in os.environ.items() if not k.endswith(("_API_KEY", "TASUKI_STORE"))}
        environment |= {"OPENAI_BASE_URL": provider.url("openai-chat"), "OPENAI_API_KEY": "test-key"}

        def start(*arguments):
            studio = Studio(folder, environment, arguments or ["team.yaml"])
            stack.callback(studio.close)
            return studio

        yield start


@pytest.fixture(scope="module")
def browser():
    """For one module, since Playwright's event loop must not outlive it into async tests."""
    program = next(filter(None, map(shutil.which, CHROMIUMS)), None)
    if not program:
        pytest.skip("Chromium is not on PATH.")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, a breach of its policy or a request to another host."""
    with browser.new_context(viewport={"width": 1440, "height": 900}, reduced_motion="reduce") as context:
        context.add_init_script(HURRY)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(HERE) or faults.append(sent.url))
        yield page
    assert not faults


@pytest.fixture
def audit(page):
    """Runs axe on the page as it stands, in both themes, and fails on any violation."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed. Run npm ci in studio/.")

    def check():
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        for theme, rules in (("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}), ("light", {})):
            page.emulate_media(color_scheme=theme)
            violations = page.evaluate(RUN_AXE, rules)
            assert not [(v["id"], v["impact"], [node["html"] for node in v["nodes"]]) for v in violations]

    return check


@pytest.fixture(scope="module")
def helpdesk(tmp_path_factory):
    """One studio on the team in helpdesk.py, for a module's tests to share. Each keeps to its own threads."""
    folder = tmp_path_factory.mktemp("helpdesk")
    shutil.copy(Path(__file__).with_name("helpdesk.py"), folder)
    studio = Studio(folder, {**os.environ, "TASUKI_STORE": "threads.db"}, ["helpdesk.py"])
    studio.folder = folder
    yield studio
    studio.close()
