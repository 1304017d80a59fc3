"""Prometheus metrics. Each worker counts in its slot of the shared state, and whichever is asked adds up all slots."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from divsvc.server.shared_state import SharedState
from divsvc.service.serving.follower import Follower
from divsvc.service.serving.snapshot import NotLoadedError

ROUTES = ("diversify", "lists", "metrics", "health", "ready", "openapi.json", "docs")
STATUSES = range(200, 600)
BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, float("inf"))  # seconds

# A route has a counter for each status and for each bucket, and its total seconds. The fallbacks' counter comes last.
_BUCKET_OFFSET = len(STATUSES)
_SECONDS_OFFSET = _BUCKET_OFFSET + len(BUCKETS)
_ROUTE_LENGTH = _SECONDS_OFFSET + 1
COUNTER_COUNT = len(ROUTES) * _ROUTE_LENGTH + 1


class Metrics(Collector):
    """One worker's. Only its event loop may use it."""

    def __init__(self, state: SharedState, follower: Follower) -> None:
        self._state = state
        self._counters = state.acquire_slot()
        self._follower = follower

    def record_request(self, route_index: int, status: int, seconds: float) -> None:
        offset = route_index * _ROUTE_LENGTH
        self._counters[offset + status - STATUSES.start] += 1
        self._counters[offset + _BUCKET_OFFSET + bisect_left(BUCKETS, seconds)] += 1
        self._counters[offset + _SECONDS_OFFSET] += seconds

    def record_fallback(self) -> None:
        self._counters[-1] += 1

    def collect(self) -> Iterator[Metric]:
        totals = self._state.sum_counters()
        requests = CounterMetricFamily("divsvc_requests", "Requests answered", labels=["route", "status"])
        seconds = HistogramMetricFamily("divsvc_request_seconds", "Time to answer", labels=["route"])
        for route, counters in zip(ROUTES, totals[:-1].reshape(len(ROUTES), -1), strict=True):
            for index in np.flatnonzero(counters[:_BUCKET_OFFSET]):
                requests.add_metric([route, str(STATUSES[index])], counters[index])
            cumulative_counts = counters[_BUCKET_OFFSET:_SECONDS_OFFSET].cumsum()
            if cumulative_counts[-1]:
                buckets = list(zip(map(floatToGoString, BUCKETS), cumulative_counts, strict=True))
                seconds.add_metric([route], buckets, counters[_SECONDS_OFFSET])
        yield requests
        yield seconds
        yield CounterMetricFamily("divsvc_fallbacks", "Lists that were served from a fallback", totals[-1])
        yield GaugeMetricFamily("divsvc_ready_workers", "Workers that are ready", self._state.count_ready_workers())
        yield GaugeMetricFamily("divsvc_stale", "1 while the database can't be read again", self._follower.is_failing)
        versions = GaugeMetricFamily("divsvc_list_version", "The version that each name serves", labels=["name"])
        with suppress(NotLoadedError):
            for name, run in self._follower.current().marks.published.items():
                versions.add_metric([name], run.version)
        yield versions
