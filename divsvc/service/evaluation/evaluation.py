"""What `evaluate` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from divsvc import checks
from divsvc.ingest.reading import Reading
from divsvc.metrics.changes import Change
from divsvc.metrics.registry import METRICS
from divsvc.service.evaluation.figures import Figures
from divsvc.service.evaluation.own_users import OwnUsers
from divsvc.service.results import Result
from divsvc.storage.own_ids import replace_internal_ids

ALL_USERS = "all"
CHANGE_COLUMNS = [one.name for one in fields(Change)]
SHOWN_BY_SEGMENT = ("ndcg", "score_kept", "ild", "near_duplicates", "tail_share")


class Evaluation(Result):
    """The figures of one or more sets of lists. `evaluation["ild"]` is a figure, or for several sets a column.

    Attributes:
        changes: With `baseline`, a row for each other set of lists (`run`) and each `metric`: the `baseline`'s mean,
            its own (`value`), the `change` with the `low` and `high` ends of a 95% interval, the same as shares of
            the baseline (`relative`, `relative_low`, `relative_high`), the `p_value`, the shares of users who are
            `better_off` and `worse_off`, the numbers of `users` and `baseline_users`, and whether they are `paired`.
            With `by` it has these rows for each `segment` too, after those for "all".
        segments: With `by`, a row for each set of lists and `segment`, with its number of `lists` and its means.
        k: The length that the lists were measured at.
        measurement_ids: By name, each set's `measurement_id` in `run_metrics` and the tables beside it.
        readings: How each table was read: lists by their name, and the others as "truth" and "by".
    """

    def __init__(
        self,
        headline: str,
        figures: Sequence[Figures],
        k: int,
        part: str | None,
        baseline: str | None,
        own_users: OwnUsers,
        readings: Mapping[str, Reading],
        notes: Sequence[str],
    ) -> None:
        self.headline = headline
        self.notes = notes
        self.k = k
        self.readings = dict(readings)
        self.measurement_ids = {one.source.label: one.measurement_id for one in figures}
        self._figures = figures
        self._baseline = baseline
        self._own_users = own_users
        self._rows = [{"run": one.source.label, "run_id": one.run_id, "part": part, **_means(one)} for one in figures]
        self._metrics = list(figures[0].means[None])
        self.segments = pd.DataFrame(
            [
                {"run": one.source.label, "segment": segment, **_means(one, segment)}
                for one in figures
                for segment in one.means
                if segment is not None
            ],
            columns=["run", "segment", "lists", *self._metrics],
        ).astype(dict.fromkeys(self._metrics, float))
        changes = [
            {"run": one.source.label, "segment": segment, "metric": name, **asdict(change)}
            for one in figures
            for segment, by_metric in one.changes.items()
            for name, change in by_metric.items()
        ]
        self._changes = pd.DataFrame(changes, columns=["run", "segment", "metric", *CHANGE_COLUMNS])
        if len(self.segments):
            self.changes = self._changes.assign(segment=self._changes["segment"].fillna(ALL_USERS))
        else:
            self.changes = self._changes.drop(columns="segment")

    def to_pandas(self) -> pd.DataFrame:
        """Give the figures for all users.

        Returns:
            A row for each set of lists, with its name as `run`, and a column for each metric.
        """
        return pd.DataFrame(self._rows).astype(dict.fromkeys(self._metrics, float))

    def __getitem__(self, metric: str) -> "float | pd.Series | None":
        checks.choice("metric", metric, self._rows[0])
        if len(self._rows) == 1:
            return self._rows[0][metric]
        return self.to_pandas().set_index("run", drop=False)[metric]

    def per_user(self) -> pd.DataFrame:
        """Give each list's values.

        Returns:
            A row for each set of lists and user, with a column for each metric that a single list has.
        """
        frames = []
        for one in self._figures:
            users = one.measured.users
            has_no_user = users is None or self._own_users.text_column == "list_key"
            list_count = 1 if users is None else len(users)
            owners = {"user_id": pd.array([None] * list_count, "Int64") if has_no_user else users}
            if self._own_users.are_text:
                owners[self._own_users.text_column] = [None] if users is None else self._own_users.ids(users)
            frames.append(
                pd.DataFrame({"run_id": one.run_id, **owners, **one.measured.values, "run": one.source.label})
            )
        return replace_internal_ids(pd.concat(frames, ignore_index=True))

    def sections(self) -> dict[str, pd.DataFrame]:
        means = self.to_pandas().set_index("run")[self._metrics].dropna(axis="columns", how="all")
        own = [name for name in self._metrics if name not in METRICS]
        shown = [*SHOWN_BY_SEGMENT, *own]
        is_overall = self._changes["segment"].isna()
        by_segment = self._changes[~is_overall & self._changes["metric"].isin(shown)]
        return {
            "Means over the lists": means.T.rename_axis(index="metric", columns=None).reset_index(
                allow_duplicates=True
            ),
            f"Against {self._baseline}, with 95% intervals": _for_reading(self._changes[is_overall]),
            "By segment": self.segments[["run", "segment", "lists", *shown]],
            f"Against {self._baseline}, by segment": _for_reading(by_segment),
        }


def _means(figures: Figures, segment: str | None = None) -> dict[str, float | None]:
    means = figures.means[segment]
    values = {name: None if np.isnan(mean.value) else mean.value for name, mean in means.items()}
    return {"lists": figures.lists[segment], **values}


def _for_reading(changes: pd.DataFrame) -> pd.DataFrame:
    percentages = {
        name: changes[name].map(form.format, na_action="ignore")
        for name, form in {"relative": "{:+.1%}", "better_off": "{:.0%}", "worse_off": "{:.0%}"}.items()
    }
    return changes[["run", "segment", "metric", "change", "low", "high"]].assign(**percentages)
