"""One worker's ASGI application: its routes, each behind the checks of who is calling."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import lru_cache

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from divsvc.server import metrics, openapi, routes
from divsvc.server.engine import Engine
from divsvc.server.responses import error_response
from divsvc.server.settings import bears_token, names_loopback
from divsvc.server.shared_state import SharedState

type Handler = Callable[[Engine, Request], Awaitable[Response]]

_names_loopback = lru_cache(maxsize=64)(names_loopback)


def create(database_path: str, token: str | None, state: SharedState) -> Starlette:
    engine = Engine(database_path, state)

    def route(method: str, path: str, handler: Handler, has_data: bool = True) -> Route:
        route_index = metrics.ROUTES.index(path.split("/")[1])

        async def endpoint(request: Request) -> Response:
            started = time.perf_counter()
            try:
                _admit(request, token, has_data)
                response = await handler(engine, request)
            except Exception as error:
                response = error_response(error)
            engine.metrics.record_request(route_index, response.status_code, time.perf_counter() - started)
            return response

        return Route(path, endpoint, methods=[method])

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        engine.start()
        yield
        engine.stop()

    app = Starlette(
        routes=[
            route("POST", "/diversify", routes.diversify),
            route("GET", "/lists/{name:path}", routes.lists),
            route("GET", "/metrics", routes.prometheus),
            route("GET", "/health", routes.health, has_data=False),
            route("GET", "/ready", routes.ready, has_data=False),
            route("GET", "/openapi.json", openapi.document, has_data=False),
            route("GET", "/docs", openapi.page, has_data=False),
        ],
        exception_handlers={HTTPException: _no_route},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    return app


def _admit(request: Request, token: str | None, has_data: bool) -> None:
    if token is None:
        # A web page can point its own name at this machine, and so have a browser here read the answers for it.
        if not _names_loopback(request.headers.get("host", "localhost")):
            raise HTTPException(421, "the Host header must be localhost or a loopback address, unless a token is set")
    elif has_data and not bears_token(request.headers.get("authorization", "").encode("latin-1"), token):
        raise HTTPException(401, "send the token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    detail = "there is no such route with this method; /docs lists them"
    return error_response(HTTPException(error.status_code, detail, error.headers))
