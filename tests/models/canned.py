"""A loopback server that gives prepared answers, however wrong, and a way to ask a model directly."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tasuki.completion import AgentPrompt, Request
from tasuki.messages import Message


@dataclass
class Answer:
    body: object
    status: int = 200
    type: str = "application/json"
    headers: dict = field(default_factory=dict)
    piece: int = 1 << 30  # bytes in each HTTP chunk
    pause: float = 0  # seconds before each chunk
    then: str = "end"  # or "drop" the connection, or "stall"


def says(text):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return Answer({"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}})


def fails(status, message="Busy.", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()} or {"retry-after": "0"}
    return Answer({"error": {"message": message}}, status, headers=headers)


def streams(*events, **options):
    return Answer("".join(f"data: {json.dumps(e)}\n\n" for e in events), type="text/event-stream", **options)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body, answers = self.rfile.read(int(self.headers["content-length"])), self.server.answers
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        data = json.dumps(answer.body) if isinstance(answer.body, dict) else answer.body
        data = data.encode() if isinstance(data, str) else data
        self.send_response(answer.status)
        for header in {"content-type": answer.type, "transfer-encoding": "chunked", **answer.headers}.items():
            self.send_header(*header)
        self.end_headers()
        for start in range(0, len(data), answer.piece):
            if answer.pause:
                time.sleep(answer.pause)
            piece = data[start : start + answer.piece]
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if answer.then == "end":
            self.wfile.write(b"0\r\n\r\n")
        self.close_connection = answer.then == "drop"

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """Gives `answers` in order, and the last one for ever."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answers, self.seen = [says("Hello.")], []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up early on purpose here."""

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()


class Ear:
    def __init__(self, streaming=True):
        self.streaming, self.deltas, self.retries = streaming, [], []
        self.thought, self.remarks, self.hosted_calls = "", [], []

    @property
    def heard(self):
        return "".join(self.deltas)

    def text(self, delta):
        self.deltas.append(delta)

    def reasoning(self, delta):
        self.thought += delta

    def commentary(self, text):
        self.remarks.append(text)

    def hosted_call(self, call):
        self.hosted_calls.append(call)

    def retry(self, reason, model, delay):
        self.deltas.clear()
        self.retries.append(SimpleNamespace(reason=reason, model=model, delay=delay))


async def ask(model, ear=None, text="Hi."):
    return await model.complete(
        Request("clerk", AgentPrompt("Help."), [Message("user", text)]), ear or Ear(streaming=False)
    )
