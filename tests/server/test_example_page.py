"""The example page, built and run in Chromium against its team."""

import asyncio
import runpy
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from os import environ
from pathlib import Path

import pytest
from server.kit import Hold, serving, until_idle

from tasuki.checks import check
from tasuki.testing import ScriptedModel, call, transfer

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat_page"
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)

pytestmark = pytest.mark.skipif(
    not (CHROMIUM and (EXAMPLE / "node_modules").is_dir()),
    reason="It needs Chromium, and: npm ci --prefix examples/chat_page",
)


@pytest.fixture
def site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def build(folder, server):
    command = ["npm", "run", "--silent", "build", "--", "--outDir", folder]
    subprocess.run(command, cwd=EXAMPLE, env=environ | {"VITE_SERVER": server}, check=True)


async def test_a_handoff_a_card_an_approval_a_download_and_the_three_buttons(site, tmp_path):
    from playwright.async_api import async_playwright, expect

    work = [transfer("billing"), call("look_up_order", order="A-1001"), call("refund", order="A-1001")]
    hold = Hold()
    script = [*work, "I have refunded $42.00. <b>Sorry</b> about the teapot.", *work, "It is refunded.", hold]
    team = runpy.run_path(str(EXAMPLE / "shop.py"))["team"]
    assert check(team) == []
    team = team.override(model=ScriptedModel(script))
    async with serving(team, origins=[site]) as http, async_playwright() as playwright:
        await asyncio.to_thread(build, tmp_path / "site", str(http.base_url))
        browser = await playwright.chromium.launch(executable_path=CHROMIUM)
        page = await browser.new_page(viewport={"width": 720, "height": 640})
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        expect.set_options(timeout=30_000)
        await page.goto(site)

        async def press(name):
            await page.get_by_role("button", name=name).click()

        await page.get_by_label("Message").fill("Please refund order A-1001.")
        await press("Send")
        await expect(page.get_by_text("triage handed over to billing")).to_be_visible()
        await expect(page.get_by_label("look_up_order")).to_contain_text("Teapot")
        await expect(page.get_by_label("refund")).to_contain_text("Needs approval")
        await page.screenshot(path=tmp_path / "paused.png")
        await press("Approve")
        await expect(page.get_by_text("<b>Sorry</b>")).to_be_visible()
        await page.screenshot(path=tmp_path / "done.png")

        await press("Regenerate")
        await expect(page.get_by_text("It is refunded.")).to_be_visible()
        async with page.expect_download() as downloading:
            await page.get_by_role("link", name="Download refund-A-1001.txt").click()
        download = await downloading.value
        assert download.suggested_filename == "refund-A-1001.txt"
        assert "Refunded: $42.00" in (await download.path()).read_text()

        await press("Edit")
        await page.get_by_label("Message").fill("Hello")
        await press("Save")
        await hold.reached.wait()
        await press("Stop")
        [info] = await team.threads.list()
        assert await until_idle(team, info.id) == "cancelled"
        await browser.close()
    events = await team.threads.events(info.id)
    assert sum(event.type == "tool_started" and event.tool == "refund" for event in events) == 1
    assert ([message.content for message in await team.threads.messages(info.id)], errors) == (["Hello"], [])
