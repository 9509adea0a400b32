"""Time the studio on a thread of 5,000 events, in headless Chromium: python benchmarks/studio.py"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tasuki import Agent, Team
from tasuki.testing import ScriptedModel, call, transfer

EVENTS = 5000
FRAMES = 300

OPEN = """async () => {
  const clicked = performance.now();
  document.querySelector(".threads li button").click();
  while (!document.querySelector("[role=treeitem]")) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now() - clicked;
}"""

SCROLL = """async (frames) => {
  while (frames--) {
    document.querySelector(".waterfall").scrollTop += 120;
    await new Promise(requestAnimationFrame);
  }
}"""


def look_up(order: str) -> str:
    return f"Order {order} is paid. " * 10


def fill(store: Path) -> None:
    script = [transfer("billing"), call("look_up", order="A17"), "It is paid. " * 10]
    model = ScriptedModel(script, repeat=True, record=False)
    triage = Agent("triage", handoffs=[Agent("billing", tools=[look_up])])
    with Team(triage, model=model, store=store, sticky=False) as team:
        while team.run_sync("Is it paid?", thread="long").events[-1].seq < EVENTS:
            pass


def measure(link: str) -> tuple[float, float]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(link)
        page.get_by_role("button", name="Traces").click()
        page.get_by_text("Is it paid?").wait_for()
        opened = page.evaluate(OPEN)
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})  # CPU time, counted from here
        page.evaluate(SCROLL, FRAMES)
        metrics = {
            metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]
        }
        return opened, metrics["TaskDuration"] * 1000 / FRAMES


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder, "long.db"))
        command = [sys.executable, "-m", "tasuki", "studio", "team.yaml", "--store", "long.db", "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as studio:
            try:
                link = next(found[0] for line in studio.stdout if (found := re.search(r"http\S+", line)))
                opened, frame = measure(link)
            finally:
                studio.terminate()
    print(f"Opened in {opened:.0f} ms. A frame of scrolling takes {frame:.1f} ms of the page's main thread.")


if __name__ == "__main__":
    main()
