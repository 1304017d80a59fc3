"""The server's description, as an OpenAPI document and as a page that needs nothing from another site."""

from functools import cache
from pathlib import Path

import jinja2
import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

import divsvc
from divsvc.server.bodies import Body, Diversified
from divsvc.server.engine import Engine
from divsvc.server.responses import Problem, json_response
from divsvc.server.routes import ListQuery
from divsvc.service.serving.pages import Page

_ERRORS = {
    "400": "The request is not valid.",
    "401": "The server has a token, and the request lacks it.",
    "404": "There is no such list, user, item or feature set.",
    "413": "The body is too large.",
    "421": "The server has no token, and the Host header is not a loopback address.",
    "422": "No list meets the rules, or the request is past a limit.",
    "503": "The server can't answer now.",
}
_EXAMPLE = {"item_ids": [1, 2, 3, 6], "scores": [0.9, 0.8, 0.7, 0.6], "k": 3}


def _json(schema: object, **more: object) -> dict[str, object]:
    return {"application/json": {"schema": schema, **more}}


@cache
def _document() -> dict[str, object]:
    references, schemas = msgspec.json.schema_components(
        [Page, Body, Diversified, Problem],
        ref_template="#/components/schemas/{name}",
        schema_hook=lambda _: {"description": "Any JSON value."},  # for those of a rule
    )
    page, body, diversified, problem = references
    errors = {status: {"description": text, "content": _json(problem)} for status, text in _ERRORS.items()}

    def operation(summary: str, content: dict[str, object], **more: object) -> dict[str, object]:
        return {"summary": summary, "responses": {"200": {"description": "Done.", "content": content}} | errors, **more}

    parameters = [
        {"name": "name", "in": "path", "required": True, "description": "The name.", "schema": {"type": "string"}}
    ]
    for name, schema in msgspec.json.schema(ListQuery)["$defs"]["ListQuery"]["properties"].items():
        given = schema["anyOf"][0] if "anyOf" in schema else schema  # an address has no null
        parameters.append({"name": name, "in": "query", "description": schema["description"], "schema": given})
    request_body = {"required": True, "content": _json(body, example=_EXAMPLE)}
    status = _json({"type": "object", "properties": {"status": {"type": "string"}}})
    return {
        "openapi": "3.1.0",
        "info": {"title": "divsvc", "version": divsvc.__version__},
        "paths": {
            "/lists/{name}": {"get": operation("Read a published list.", _json(page), parameters=parameters)},
            "/diversify": {"post": operation("Rerank a pool.", _json(diversified), requestBody=request_body)},
            "/health": {"get": operation("Whether the process answers.", status, security=[])},
            "/ready": {"get": operation("Whether every worker is loaded and warm.", status, security=[])},
            "/metrics": {"get": operation("Metrics for Prometheus.", {"text/plain": {"schema": {"type": "string"}}})},
        },
        "security": [{}, {"token": []}],
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


@cache
def _page() -> str:
    template = jinja2.Template(Path(__file__).with_name("docs.html.jinja").read_text("utf-8"), autoescape=True)
    return template.render(_document(), errors=_ERRORS)


async def document(engine: Engine, request: Request) -> Response:
    return json_response(_document())


async def page(engine: Engine, request: Request) -> Response:
    return HTMLResponse(_page())
