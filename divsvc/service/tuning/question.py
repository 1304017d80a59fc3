"""What `tune` is asked, and the settings that it may try."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.methods.lookup import Lookup
from divsvc.methods.registry import DEFAULT_METHOD, METHODS
from divsvc.methods.request import Request
from divsvc.metrics.registry import METRICS
from divsvc.reranking.requests import read_requests
from divsvc.service.evaluation.comparison import method_names
from divsvc.service.evaluation.measuring import NO_ACCURACY
from divsvc.storage.pools import PoolRecord
from divsvc.values.ids import as_list

GRID = (0.02, *(step / 20 for step in range(1, 20)))
SPREAD_GRID = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0)
SPREAD_METRICS = ("catalogue_coverage", "tail_share", "gini")  # no method's diversity does much for these
PLAIN = ("top", 0)  # the method and diversity of the lists that all others are compared with

GAIN_METRICS = [name for name, metric in METRICS.items() if metric.kind not in ("relevance", "accuracy")]
LOSS_METRICS = [name for name, metric in METRICS.items() if metric.needs is not None]


@dataclass(frozen=True)
class Question:
    """The arguments of `Service.tune`, not yet checked."""

    pool: object
    max_loss: object
    metric: object
    loss: object
    methods: object
    diversities: object
    spreads: object
    k: object
    features: object
    users: object
    sample: object
    min_rating: float | None
    options: Mapping[str, object]


@dataclass(frozen=True)
class Goal:
    """The best `metric` for at most `max_loss` of `loss`."""

    metric: str
    loss: str
    max_loss: float

    @property
    def loss_is_accuracy(self) -> bool:
        return METRICS[self.loss].needs == "truth"


@dataclass(frozen=True)
class Candidates:
    """The settings to try. Those of one method differ only in the field `swept`, and come in its order."""

    plain: Request
    requests: list[Request]
    swept: str
    may_refine: bool  # whether values between theirs may be tried too

    def by_method(self) -> dict[str, list[Request]]:
        grouped: dict[str, list[Request]] = {}
        for request in self.requests:
            grouped.setdefault(request.method, []).append(request)
        return grouped


def read_goal(question: Question, pool: PoolRecord) -> Goal:
    default_loss = "score_kept" if pool.split_id is None else "ndcg"
    goal = Goal(
        metric=checks.choice("metric", question.metric, GAIN_METRICS),
        loss=checks.choice("loss", default_loss if question.loss is None else question.loss, LOSS_METRICS),
        max_loss=checks.number("max_loss", question.max_loss, 0, 1),
    )
    if pool.split_id is None and (goal.loss_is_accuracy or METRICS[goal.metric].needs == "truth"):
        raise OptionError(NO_ACCURACY.format(pool=pool.label))
    return goal


def read_candidates(question: Question, lookup: Lookup, largest_pool: int, is_personal: bool) -> Candidates:
    """Each method at each diversity. Unless they are named, methods that can't take the pools are left out."""
    has_one_diversity = question.diversities is None or len(as_list(question.diversities)) == 1
    could_spread = is_personal and has_one_diversity and question.options.get("spread") is None
    if question.spreads is not None and not could_spread:
        raise OptionError("spreads needs a pool of many users, and goes with at most one diversity and no spread")
    if question.spreads is not None or (could_spread and question.metric in SPREAD_METRICS):
        return _spread_candidates(question, lookup)
    methods = method_names(question.methods, METHODS, lookup)
    if question.methods is None:
        methods = [method for method in methods if METHODS[method].pool_limit >= largest_pool]
    given = GRID if question.diversities is None else as_list(question.diversities)
    diversities = sorted({checks.number("diversity", diversity, 0, 1) for diversity in given})
    if not methods or not diversities:
        raise OptionError("tune needs a method other than top, and a diversity to try")
    settings = [(method, diversity) for method in methods for diversity in diversities]
    plain, *requests = read_requests([PLAIN, *settings], question.k, question.options)
    return Candidates(replace(plain, spread=None), requests, swept="diversity", may_refine=question.diversities is None)


def _spread_candidates(question: Question, lookup: Lookup) -> Candidates:
    """Each method at one diversity and each spread. By default, the methods are `top` and the default one."""
    methods = method_names(question.methods, [DEFAULT_METHOD], lookup)
    diversity = None if question.diversities is None else as_list(question.diversities)[0]
    settings = [(method, diversity) for method in methods]
    if question.methods is None or "top" in as_list(question.methods):
        settings.insert(0, PLAIN)
    given = SPREAD_GRID if question.spreads is None else as_list(question.spreads)
    spreads = sorted({checks.number("spread", spread, 0, 1) for spread in given})
    if not settings or not spreads:
        raise OptionError("tune needs a method, and a spread to try")
    plain, *unspread = read_requests([PLAIN, *settings], question.k, question.options)
    requests = [replace(request, spread=spread) for request in unspread for spread in spreads]
    return Candidates(replace(plain, spread=0.0), requests, swept="spread", may_refine=question.spreads is None)
