"""What a setting does to the plain lists: the changes, who bears them, and lists to look at."""

from dataclasses import dataclass

import numpy as np

from divsvc.features.loaded import Features
from divsvc.metrics.changes import paired_change
from divsvc.metrics.registry import direction
from divsvc.report import findings
from divsvc.service.evaluation.measuring import Measurer
from divsvc.service.evaluation.segments import thirds_of
from divsvc.service.tuning.curve import Point
from divsvc.service.tuning.question import Goal
from divsvc.service.tuning.sweep import Measurement, Sweep
from divsvc.storage.items import descriptions_of
from divsvc.storage.session import Session
from divsvc.storage.users import user_name

REPORTED = (
    "near_duplicates",
    "ndcg",
    "score_kept",
    "overlap",
    "ild",
    "ilmd",
    "genre_coverage",
    "tail_share",
    "mean_popularity",
)
EXPOSURE_POINTS = 200


def defined(value: float) -> float | None:
    """JSON and SQL have no use for NaN."""
    return None if np.isnan(value) else float(value)


def metric_change(metric: str, plain: np.ndarray, chosen: np.ndarray) -> findings.MetricChange | None:
    """None if the metric is defined for no user."""
    change = paired_change(chosen, plain, direction(metric))
    if change.users == 0:
        return None
    return findings.MetricChange(
        metric=metric,
        plain=change.baseline,
        chosen=change.value,
        change=change.change,
        low=defined(change.low),
        high=defined(change.high),
        relative=defined(change.relative),
        relative_low=defined(change.relative_low),
        relative_high=defined(change.relative_high),
        worse_off=change.worse_off,
        users=change.users,
    )


def rivals(points: list[Point], metric: str) -> list[findings.Rival]:
    """Each method's best setting, with its paired difference from the first one's."""
    rows: list[findings.Rival] = []
    for point in points:
        own = point.measurement
        best = points[0].measurement
        has_interval = own is not best and metric in own.values
        against = metric_change(metric, best.values[metric], own.values[metric]) if has_interval else None
        rows.append(
            {
                "method": own.request.method,
                "diversity": own.request.diversity,
                **({"spread": own.request.spread} if own.request.spread else {}),
                metric: own.figure(metric),
                "loss": point.loss,
                "expected_loss": point.expected_loss,
                "loss_bound": point.loss_bound,
                "against_best": own.figure(metric) - best.figure(metric),
                "low": against["low"] if against else None,
                "high": against["high"] if against else None,
            }
        )
    return rows


@dataclass(frozen=True)
class Effects:
    """Two settings with all their metrics, on a sweep's users."""

    sweep: Sweep
    measurer: Measurer
    plain: Measurement
    chosen: Measurement

    def change(self, metric: str) -> findings.MetricChange | None:
        return metric_change(metric, self.plain.reported[metric], self.chosen.reported[metric])

    def changes(self, goal: Goal) -> list[findings.MetricChange]:
        metrics = [
            metric for metric in dict.fromkeys([goal.metric, goal.loss, *REPORTED]) if metric in self.plain.values
        ]
        return [change for metric in metrics if (change := self.change(metric))]

    def near_duplicates(self) -> findings.NearDuplicates | None:
        plain = self.plain.values["near_duplicates"]
        chosen = self.chosen.values["near_duplicates"]
        if np.isnan(plain).all():
            return None
        return findings.NearDuplicates(lists=len(plain), plain=int((plain > 0).sum()), chosen=int((chosen > 0).sum()))

    def costs(self) -> findings.Costs | None:
        if self.sweep.lists == 1:
            return None
        return findings.Costs(
            unchanged=float((self._items_replaced() == 0).mean()),
            worst_tenth=float(np.quantile(self._score_lost(), 0.9)),
            segments=self._segments(),
        )

    def reach(self) -> findings.Reach:
        plain, chosen = self._times_shown()[:, self.measurer.current]
        return findings.Reach(catalogue=len(plain), plain=int((plain > 0).sum()), chosen=int((chosen > 0).sum()))

    def exposure(self) -> findings.Exposure:
        counts = self._times_shown()[:, self.measurer.current]
        running = np.cumsum(-np.sort(-counts, axis=1), axis=1)
        items = np.unique(np.geomspace(1, counts.shape[1], EXPOSURE_POINTS).round().astype(int))
        plain, chosen = running[:, items - 1] / np.maximum(running[:, -1:], 1)
        return findings.Exposure(items=items.tolist(), plain=plain.tolist(), chosen=chosen.tolist())

    def genre_shares(self) -> findings.GenreShares:
        """Each item shown is shared out among its genres."""
        catalogue = self.measurer.features.catalogue
        rows, genres = catalogue.genre_pairs()
        weights = self._times_shown()[:, rows] / np.bincount(rows)[rows]
        totals = np.array([np.bincount(genres, own, len(catalogue.labels)) for own in weights])
        plain, chosen = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1)
        return findings.GenreShares(
            genre=list(map(str, catalogue.labels)), plain=plain.tolist(), chosen=chosen.tolist()
        )

    def examples(self, session: Session) -> list[findings.Example]:
        """The user whose loss of score is the median, and the one whose list changes most."""
        if self.sweep.users is None:
            return [self._example(session, 0, "The list for everyone")]
        lost = self._score_lost()
        typical = int(np.argsort(lost, kind="stable")[len(lost) // 2])
        most_changed = int(np.lexsort((lost, self._items_replaced()))[-1])
        roles = {typical: "A typical user"}
        if lost.any():
            roles[most_changed] = "The most changed user"
        return [
            self._example(session, number, f"{role}: {user_name(session, int(self.sweep.users[number]))}")
            for number, role in roles.items()
        ]

    def _score_lost(self) -> np.ndarray:
        return np.nan_to_num(self.plain.values["score_kept"] - self.chosen.values["score_kept"])

    def _items_replaced(self) -> np.ndarray:
        """By list. When both lists are sorted together, an item that they share is beside itself."""
        together = np.sort(np.hstack([self.plain.rows, self.chosen.rows]))
        is_shared = (together[:, 1:] == together[:, :-1]) & (together[:, 1:] >= 0)
        return (self.plain.rows >= 0).sum(axis=1) - is_shared.sum(axis=1)

    def _times_shown(self) -> np.ndarray:
        return np.array([self.sweep.times_shown(self.plain), self.sweep.times_shown(self.chosen)])

    def _segments(self) -> list[findings.Segment]:
        """The thirds of the users by their number of ratings."""
        activity = self.sweep.activity()
        thirds = thirds_of(activity)
        metric = "ndcg" if self.plain.test_values else "score_kept"
        segments = []
        for third in np.unique(thirds):
            members = thirds == third
            cost = metric_change(metric, self.plain.reported[metric][members], self.chosen.reported[metric][members])
            fewest = activity[members].min()
            most = activity[members].max()
            ratings = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
            if cost:
                segments.append(findings.Segment(name=f"{ratings} ratings", cost=cost))
        return segments if len(segments) > 1 else []

    def _example(self, session: Session, number: int, caption: str) -> findings.Example:
        plain = self.plain.rows[number]
        chosen = self.chosen.rows[number]
        return findings.Example(
            caption=caption,
            plain=self._listed(session, plain[plain >= 0], chosen),
            chosen=self._listed(session, chosen[chosen >= 0], plain),
        )

    def _listed(self, session: Session, rows: np.ndarray, other_list: np.ndarray) -> list[findings.ListedItem]:
        features = self.measurer.features
        vectors = features.catalogue.units[rows]
        is_near = np.tril(vectors @ vectors.T >= self.measurer.items.near_duplicate_similarity, -1)
        return [
            findings.ListedItem(title=title, is_moved=row not in other_list, is_near_duplicate=bool(near.any()))
            for title, row, near in zip(_titles(session, features, rows), rows, is_near, strict=True)
        ]


def _titles(session: Session, features: Features, rows: np.ndarray) -> list[str]:
    """An item that has no title goes by its id."""
    item_ids = features.index.ids[rows].tolist()
    if not item_ids:
        return []
    items = descriptions_of(session, item_ids).set_index("item_id", drop=False).loc[item_ids]
    return items["title"].fillna(items.get("item_key", items["item_id"]).astype(str)).tolist()
