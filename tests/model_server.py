"""A scripted OpenAI-compatible server on loopback, for the tests and the benchmarks."""

import contextlib
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response given in full. With no status, the connection is dropped."""

    status: int | None
    body: object = ""
    headers: dict = field(default_factory=dict)


def completion(content, finish="stop", usage=(10, 5), **message):
    body = {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [
            {
                "index": 0,
                "finish_reason": finish,
                "message": {"role": "assistant", "content": content, **message},
            }
        ],
    }
    if isinstance(usage, tuple):
        prompt, generated = usage
        usage = {"prompt_tokens": prompt, "completion_tokens": generated}
        usage["total_tokens"] = prompt + generated
    return Raw(200, body | ({"usage": usage} if usage else {}))


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def question_in(body):
    return next(m["content"] for m in reversed(body["messages"]) if m["role"] == "user")


def add_up(body):
    """The right answer to "What is A plus B?"."""
    a, b = re.search(r"(\d+) plus (\d+)", question_in(body)).groups()
    return f"{a} + {b} = {int(a) + int(b)}\nAnswer: {int(a) + int(b)}"


def add_up_unreliably(body):
    """Wrong for a third of the seeds, so that samples differ but the same request never does."""
    return add_up(body) if body["seed"] % 3 else f"Answer: {1000 + body['seed'] % 2}"


class ModelServer(ThreadingHTTPServer):
    """`respond` maps a request's body to a reply's text or to a `Raw` response."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, respond=add_up, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.delay = respond, delay
        self.requests, self.headers, self.paths = [], [], []
        self.in_flight = self.peak = 0
        self.lock = threading.Lock()
        #: Set when the test ends, to release a reply that "never" comes.
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def first(self, *responses):
        """Give these responses, then go on as before."""
        queue, afterwards = list(responses), self.respond

        def respond(body):
            with self.lock:
                response = queue.pop(0) if queue else None
            return afterwards(body) if response is None else response

        self.respond = respond

    def hang(self, body):
        self.closing.wait(120)
        return Raw(None)

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose here."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body)
            server.headers.append(self.headers)
            server.paths.append(self.path)
            server.in_flight += 1
            server.peak = max(server.peak, server.in_flight)
        try:
            time.sleep(server.delay)
            response = server.respond(body)
        finally:
            with server.lock:
                server.in_flight -= 1
        self._send(response if isinstance(response, Raw) else completion(response))

    def _send(self, response):
        if response.status is None:
            self.close_connection = True
            return
        content = response.body
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(response.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass
