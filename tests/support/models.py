"""A local server that speaks OpenAI's chat completions protocol, and says what it is told to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content=None, tool_calls=None):
    message = {"role": "assistant", "content": content}
    if tool_calls:
        message["tool_calls"] = tool_calls
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "tool_calls" if tool_calls else "stop",
    }
    return {"id": "c", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"authorization": self.headers["Authorization"]})
        reply = self.server.reply(request) if self.path == "/v1/chat/completions" else (404, {})
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        data = json.dumps(completion(body) if isinstance(body, str) else body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def model_server(reply=None):
    """`reply(request)` gives a text, a completion, or a status and a body. It can be replaced."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.reply, server.requests = reply, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.as_judge = {"SEALBOOK_JUDGE_URL": server.url, "SEALBOOK_JUDGE_MODEL": "judge-model"}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
