"""What each route does. A handler raises what it can't answer."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

import divsvc.limits
from divsvc import checks
from divsvc.errors import OptionError
from divsvc.methods.batch import Batch
from divsvc.methods.picker import check_pool_sizes
from divsvc.methods.registry import METHODS
from divsvc.methods.request import Request as RerankRequest
from divsvc.methods.rules.definitions import Boost, Exclusion, Pin, Rule
from divsvc.server import limits
from divsvc.server.bodies import Arguments, Diversified, read_body
from divsvc.server.engine import Engine
from divsvc.server.responses import json_response
from divsvc.service.serving import live
from divsvc.service.serving.items import ITEMS
from divsvc.service.serving.pages import page_of
from divsvc.service.serving.snapshot import Snapshot

# A request is sure to be quick if it has no other options than these, no such method, and no more work than this.
QUICK_OPTIONS = frozenset(("score_scale", "window", "focus", "on_infeasible"))
SLOW_METHODS = frozenset(("coverage", "facility", "exchange"))
QUICK_WORK = 20_000  # candidates times k


class ListQuery(msgspec.Struct, forbid_unknown_fields=True):
    user: Annotated[str | None, Meta(description="The user. A list for everyone needs none.")] = None
    key: Annotated[str | None, Meta(description="In the place of `user`, for lists of items or queries.")] = None
    fallback: Annotated[str | None, Meta(description="The name of the list for a user who has none.")] = None
    offset: Annotated[int, Meta(ge=0, description="How many items to leave out at the top.")] = 0
    limit: Annotated[Annotated[int, Meta(ge=1)] | None, Meta(description="The most items to give.")] = None


async def lists(engine: Engine, request: Request) -> Response:
    query = _list_query(request)
    owner = query.user if query.key is None else query.key
    name = request.path_params["name"]
    page = await engine.answer_quick(page_of, name, owner, query.fallback, query.offset, query.limit)
    if page.is_fallback:
        engine.metrics.record_fallback()
    return json_response(page)


def _list_query(request: Request) -> ListQuery:
    given: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        checks.choice("parameter", name, ListQuery.__struct_fields__)
        if name in given:
            raise OptionError(f"{name} is given twice; a request is for one list")
        given[name] = value
    if "user" in given and "key" in given:
        raise OptionError("give user or key, not both")
    try:
        return msgspec.convert(given, ListQuery, strict=False)
    except msgspec.ValidationError as error:
        raise OptionError(f"the query is not valid: {error}") from None


async def diversify(engine: Engine, request: Request) -> Response:
    if request.scope["query_string"]:
        raise OptionError("/diversify takes its arguments in the JSON body, and none in the address")
    content = await _content(request)
    body, options = read_body(content)
    if engine.is_warm and _is_quick(body, options):
        return json_response(await engine.answer_quick(_diversified, body, options))
    del body, options  # parsed, a body can take 20 times its bytes, so it waits as bytes
    return json_response(await engine.answer_slow(lambda snapshot: _diversified(snapshot, *read_body(content))))


def _is_quick(body: Arguments, options: dict[str, object]) -> bool:
    return (
        options.keys() <= QUICK_OPTIONS
        and body.method not in SLOW_METHODS
        and len(body.item_ids) * body.k <= QUICK_WORK
    )


async def _content(request: Request) -> bytes:
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > limits.BODY_BYTES:
                raise HTTPException(413, f"the body is larger than the limit of {limits.BODY_BYTES:,} bytes")
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return bytes(content)


def _diversified(snapshot: Snapshot, body: Arguments, options: dict[str, object]) -> Diversified:
    shown = options.get("shown")
    if isinstance(shown, str) and shown not in snapshot.marks.published:
        advice = checks.suggestion(shown, sorted(snapshot.marks.published))
        raise OptionError(f"over HTTP, shown takes a list of items or a published list's name; {advice}")
    call = live.read_call(
        body.item_ids,
        body.scores,
        body.k,
        body.method,
        body.diversity,
        body.features,
        body.user,
        body.on_unknown,
        options,
    )
    _check_rule_work(call.request.rules, len(body.item_ids), body.k)
    picked = live.diversify(snapshot, call, partial(_check_shown_work, call.request))
    return Diversified(
        item_ids=snapshot.get(ITEMS).to_json_ids(picked.item_ids),
        scores=picked.scores.tolist(),
        indices=picked.indices.tolist(),
        method=picked.settings.method,
        diversity=picked.settings.diversity,
        gap=float(picked.gap),
        dropped_rules=list(picked.dropped_rules),
        notes=list(picked.notes),
    )


def _check_shown_work(request: RerankRequest, batch: Batch) -> None:
    """A greedy method takes a step over the whole pool for each shown item, and those join the pool."""
    method = METHODS[request.method]
    if method.pool_limit < divsvc.limits.POOL_SIZE:  # its memory is quadratic
        check_pool_sizes(batch, limits.POOL_SIZE)
    if len(batch.shown) and method.reads and not method.picks_a_set:
        pool_size = len(np.union1d(batch.rows, batch.shown))
        step_count = request.k + len(batch.shown) + batch.recent.shape[1]
        subject = f"{pool_size:,} candidates and shown items, times {step_count:,} for k, `shown` and `recent`,"
        checks.within(subject, pool_size * step_count, limits.SHOWN_WORK)


def _check_rule_work(rules: Sequence[Rule], candidates: int, k: int) -> None:
    """The solver's own limits are for one run. A request may make several for each rule."""
    constraints = sum(not isinstance(rule, Exclusion | Boost | Pin) for rule in rules)
    subject = f"{candidates:,} candidates times k times {checks.counted(constraints, 'rule')}"
    checks.within(subject, candidates * k * constraints, limits.RULE_WORK)


async def health(engine: Engine, request: Request) -> Response:
    return json_response({"status": "alive"})


async def ready(engine: Engine, request: Request) -> Response:
    engine.follower.require_current_mount()
    if not engine.is_ready:
        raise HTTPException(503, "a worker is starting, loading its lists or warming its kernels", {"Retry-After": "1"})
    return json_response({"status": "ready"})


async def prometheus(engine: Engine, request: Request) -> Response:
    return Response(generate_latest(engine.metrics), media_type=CONTENT_TYPE_LATEST)
