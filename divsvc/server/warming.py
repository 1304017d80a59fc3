"""Doing before the first request whatever it would have to wait for."""

import logging
import threading
import time
from contextlib import suppress
from importlib import import_module

import numpy as np

from divsvc.arrays.many_pools import diversify_batch
from divsvc.errors import NotFoundError, StorageError
from divsvc.frames.call import diversify_frame
from divsvc.methods.registry import DEFAULT_METHOD, METHODS
from divsvc.service.serving.follower import WATCH_SECONDS, Follower
from divsvc.service.serving.live_lookup import lookup_part
from divsvc.service.serving.published import ListsPart
from divsvc.service.serving.snapshot import NotLoadedError

RETRY_SECONDS = 1.0

# Between them they need the kernels that exclude, insert and repair. The method needs that of genre preferences.
_RULES: list[dict[str, object]] = [
    {"exclude": "rated"},
    {"pin": 2, "position": 1, "insert": True},
    {"at_most": 1, "per": "genre"},
]


def warm(follower: Follower) -> None:
    while True:
        try:
            _load(follower)
        except (StorageError, NotFoundError) as error:  # a list may be unpublished just as it is loaded
            logging.getLogger("divsvc").warning("Not ready, as the database can't be read: %s", error)
            time.sleep(RETRY_SECONDS)
        else:
            break
    _compile_kernels()
    import_module("ortools.sat.python.cp_model")


def preload_new_lists(follower: Follower, stopping: threading.Event) -> None:
    """Until `stopping` is set, load each newly published name, so that its first request need not."""
    while not stopping.wait(WATCH_SECONDS):
        with suppress(NotLoadedError, StorageError, NotFoundError):  # the request that needs it gets the error
            snapshot = follower.current()
            missing = [part for part in map(ListsPart, snapshot.marks.published) if part not in snapshot.values]
            if missing and not follower.is_failing:
                follower.load(missing)


def _load(follower: Follower) -> None:
    names = follower.load([]).marks.published
    follower.load(map(ListsPart, names))
    with suppress(NotFoundError):  # there may be no features yet
        follower.load([lookup_part("default")])


def _compile_kernels() -> None:
    scores = np.array([4.0, 3.0, 2.0, 1.0])
    vectors = np.eye(len(scores), dtype=np.float32)
    item_ids = list(range(len(scores)))
    genres = ["a", "a", "b", "b"]
    for method in (DEFAULT_METHOD, *METHODS):
        diversify_batch([scores], [item_ids], vectors, 3, method, genres=genres)
    pool = {"user_id": [1] * len(scores), "item_id": item_ids, "score": scores}
    items = {"item_id": item_ids, "genres": genres}
    ratings = {"user_id": [1], "item_id": [3]}
    diversify_frame(pool, items, 3, "calibrated", ratings=ratings, rules=_RULES, on_infeasible="relax")
