"""A worker's ASGI application in the test's own process, with no socket and no warming."""

import asyncio
import json
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from divsvc.server import app, metrics
from divsvc.server.engine import Engine
from divsvc.server.shared_state import SharedState


class Application:
    def __init__(self, engine):
        with patch.object(app, "Engine", return_value=engine):
            self._application = app.create("", None, None)

    async def send_request(self, address, body=None):
        path, _, query = address.partition("?")
        method = "GET" if body is None else "POST"
        scope = {"type": "http", "method": method, "path": path, "query_string": query.encode(), "headers": []}
        messages = []

        async def receive():
            return {"type": "http.request", "body": json.dumps(body).encode()}

        async def send(message):
            messages.append(message)

        await self._application(scope, receive, send)
        text = messages[1]["body"].decode()
        return SimpleNamespace(status=messages[0]["status"], text=text, json=lambda: json.loads(text))

    def request(self, address, body=None):
        return asyncio.run(self.send_request(address, body))


@contextmanager
def open_application(svc):
    engine = Engine(str(svc.database.path), SharedState.create(1, metrics.COUNTER_COUNT))
    engine.is_warm = True
    try:
        yield Application(engine)
    finally:
        engine.stop()
