"""The installed `tasuki` command, run in a folder of its own."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pexpect

from tasuki import Threads
from tasuki._utils.blocking import block_on

EXECUTABLE = shutil.which("tasuki", path=Path(sys.executable).parent)
_KEPT = ("PATH", "HOME", "SYSTEMROOT", "TMPDIR", "PYTHONPATH")


class Tasuki:
    """`team.py` in its folder holds the sample teams. No key or proxy of the developer's reaches it."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {name: os.environ[name] for name in _KEPT if name in os.environ} | {"PYTHONUTF8": "1"}
        shutil.copy(Path(__file__).with_name("sample_teams.py"), folder / "team.py")

    def __call__(self, *arguments, input="", code=0, **env):
        done = subprocess.run(
            [EXECUTABLE, *arguments],
            input=input,
            cwd=self.folder,
            env=self.env | env,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr or "--debug" in arguments
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def start(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [EXECUTABLE, *arguments], cwd=self.folder, env=self.env, encoding="utf-8", **pipes
        )

    def in_terminal(self, *arguments):
        env = self.env | {"TERM": "xterm", "NO_COLOR": "1", "PROMPT_TOOLKIT_NO_CPR": "1"}
        return pexpect.spawn(
            EXECUTABLE,
            [*arguments],
            cwd=self.folder,
            env=env,
            encoding="utf-8",
            dimensions=(40, 120),
            timeout=60,
        )

    @property
    def ledger(self):
        """What the tools really did."""
        file = self.folder / "ledger.txt"
        return file.read_text().splitlines() if file.exists() else []

    def has_mail(self, thread):
        """Whether a steering message is on its way to the thread's run."""
        threads = Threads(self.folder / ".tasuki" / "threads.db")
        try:
            return bool(block_on(threads.store.read_log(f"steer/{thread}")))
        finally:
            block_on(threads.aclose())

    def until_tool_waits(self):
        while "wait" not in self.ledger:
            time.sleep(0.02)


@contextmanager
def chat_completions(text):
    """A loopback server that streams `text`. It gives its base URL, and the bodies that it gets."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            chunks = [{"choices": [{"index": 0, "delta": {"content": letter}}]} for letter in text]
            chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
            chunks.append({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}})
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(
                "".join(f"data: {line}\n\n" for line in [*map(json.dumps, chunks), "[DONE]"]).encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", bodies
        server.shutdown()
