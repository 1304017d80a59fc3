"""Every metric, each defined once.

To add one, write its function here, and give it a column in `run_metrics`, `list_metrics` and `tuning_points` with
a migration. `evaluate`, `compare` and `tune` then know it. Work that several metrics share is a property of `Lists`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from divsvc.metrics.lists import Lists

# "relevance" compares a list with its pool, and "accuracy" with held-out items.
Kind = Literal["relevance", "accuracy", "diversity", "popularity", "exposure"]
Needs = Literal["pool", "truth"] | None
type OfLists = Callable[["Lists"], np.ndarray]  # a value for each list
type OfExposure = Callable[[np.ndarray], float]  # one value, from how often each item is shown

HIGHER = 1
LOWER = -1


@dataclass(frozen=True)
class Metric[Compute: (OfLists, OfExposure)]:
    """A measure of lists.

    Attributes:
        name: Its name in calls, and its column in SQL.
        title: Its name in a sentence.
        about: What it is, in a line.
        direction: 1 if higher is better, and -1 if lower is.
        kind: What it is a measure of.
        needs: What it is undefined without: the list's "pool", or held-out items ("truth").
        compute: Its values, with NaN where it is undefined.
    """

    name: str
    title: str
    about: str
    direction: int
    kind: Kind
    needs: Needs
    compute: Compute


LIST_METRICS: dict[str, Metric[OfLists]] = {}
RUN_METRICS: dict[str, Metric[OfExposure]] = {}


def of_lists(title: str, kind: Kind, direction: int = HIGHER, needs: Needs = None) -> Callable[[OfLists], OfLists]:
    """Register a metric that has a value for each list. The function gives its name and its description."""

    def register(compute: OfLists) -> OfLists:
        name = compute.__name__
        LIST_METRICS[name] = Metric(name, title, compute.__doc__ or "", direction, kind, needs, compute)
        return compute

    return register


def of_exposure(title: str, direction: int = HIGHER) -> Callable[[OfExposure], OfExposure]:
    """Register a metric that has one value for all of a run's lists."""

    def register(compute: OfExposure) -> OfExposure:
        name = compute.__name__
        RUN_METRICS[name] = Metric(name, title, compute.__doc__ or "", direction, "exposure", None, compute)
        return compute

    return register


@of_lists("score kept", "relevance", needs="pool")
def score_kept(lists: "Lists") -> np.ndarray:
    """Discounted relevance, as a share of the plain list's."""
    plain = lists.pools.plain_gain
    gain = lists.of_candidates(lists.pools.relevance) @ lists.discounts
    lost = np.where(plain == 0, 0.0, _ratio(plain - gain, np.abs(plain)))
    # Rounding must not make the plain list differ from itself.
    return np.where(np.abs(lost) < 1e-14, 1.0, 1 - lost)


@of_lists("overlap", "relevance", needs="pool")
def overlap(lists: "Lists") -> np.ndarray:
    """The share of the list that is in the plain top k."""
    return _ratio(lists.of_candidates(lists.pools.is_in_top).sum(axis=1), lists.sizes)


@of_lists("ILD", "diversity")
def ild(lists: "Lists") -> np.ndarray:
    """The mean distance of the list's pairs."""
    return 1 - lists.pairs.mean_similarity


@of_lists("ILMD", "diversity")
def ilmd(lists: "Lists") -> np.ndarray:
    """The least distance of the list's pairs."""
    return 1 - lists.pairs.highest_similarity


@of_lists("genre coverage", "diversity")
def genre_coverage(lists: "Lists") -> np.ndarray:
    """Distinct genres."""
    return lists.genres.covered


@of_lists("genre entropy", "diversity")
def genre_entropy(lists: "Lists") -> np.ndarray:
    """The entropy of the list's genre shares, in bits."""
    return lists.genres.entropy


@of_lists("miscalibration", "diversity", LOWER)
def miscalibration(lists: "Lists") -> np.ndarray:
    """KL divergence of the list's genre shares from the user's."""
    return lists.genres.divergence


@of_lists("novelty", "popularity")
def novelty(lists: "Lists") -> np.ndarray:
    """The mean of -log2(share of users who rated the item)."""
    return lists.mean_over_items(lists.items.rarity)


@of_lists("nDCG", "accuracy", needs="truth")
def ndcg(lists: "Lists") -> np.ndarray:
    """nDCG against held-out items."""
    return _ratio(lists.hits.is_hit @ lists.discounts, lists.truth.compute_ideal_dcg(lists.hits.cutoffs))


@of_lists("precision", "accuracy", needs="truth")
def precision(lists: "Lists") -> np.ndarray:
    """Held-out items in the list, over k."""
    return _ratio(lists.hits.found, lists.hits.cutoffs)


@of_lists("recall", "accuracy", needs="truth")
def recall(lists: "Lists") -> np.ndarray:
    """The share of held-out items that are in the list."""
    return _ratio(lists.hits.found, lists.truth.sizes)


@of_lists("MRR", "accuracy", needs="truth")
def mrr(lists: "Lists") -> np.ndarray:
    """One over the rank of the first held-out item."""
    return 1 / lists.hits.first_rank


@of_lists("alpha-nDCG", "diversity", needs="truth")
def alpha_ndcg(lists: "Lists") -> np.ndarray:
    """alpha-nDCG, with genres as subtopics."""
    return _ratio(lists.hits.genre_gains @ lists.discounts, lists.truth.compute_ideal_alpha_dcg(lists.hits.cutoffs))


@of_lists("ERR-IA", "diversity", needs="truth")
def err_ia(lists: "Lists") -> np.ndarray:
    """Intent-aware expected reciprocal rank."""
    return _ratio(lists.hits.genre_gains @ (1 / lists.ranks), lists.truth.compute_ideal_err(lists.hits.cutoffs))


@of_lists("subtopic recall", "diversity", needs="truth")
def subtopic_recall(lists: "Lists") -> np.ndarray:
    """The share of the held-out items' genres that the list's hits cover."""
    return _ratio(lists.hits.genres_found, lists.truth.genres)


@of_lists("near-duplicates", "diversity", LOWER)
def near_duplicates(lists: "Lists") -> np.ndarray:
    """Pairs in the list whose items are nearly the same."""
    return lists.pairs.near_duplicates


@of_lists("tail share", "popularity")
def tail_share(lists: "Lists") -> np.ndarray:
    """The share of the list that is in the long tail."""
    return lists.mean_over_items(lists.items.is_tail)


@of_lists("mean popularity", "popularity", LOWER)
def mean_popularity(lists: "Lists") -> np.ndarray:
    """How many users rated an item of the list, on average."""
    return lists.mean_over_items(lists.items.popularity)


@of_exposure("catalogue coverage")
def catalogue_coverage(times_shown: np.ndarray) -> float:
    """The share of the catalogue that is in some list."""
    return float((times_shown > 0).mean()) if len(times_shown) else np.nan


@of_exposure("Gini", LOWER)
def gini(times_shown: np.ndarray) -> float:
    """The Gini index of how often items are shown, unshown ones included."""
    items = len(times_shown)
    total = times_shown.sum(dtype=np.float64)
    if total == 0:
        return np.nan
    shown = np.sort(times_shown[times_shown > 0])  # the unshown come first, and add nothing
    weights = 2.0 * np.arange(items - len(shown) + 1, items + 1) - items - 1
    return float((weights * shown).sum() / (items * total))


METRICS: dict[str, Metric[OfLists] | Metric[OfExposure]] = {**LIST_METRICS, **RUN_METRICS}


def title(name: str) -> str:
    """A metric's name in a sentence. A user's own metric keeps its name."""
    return METRICS[name].title if name in METRICS else name


def direction(name: str) -> int:
    """1 if higher is better, as it is taken to be for a user's own metric, and -1 if lower is."""
    return METRICS[name].direction if name in METRICS else HIGHER


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole == 0, np.nan, whole)
