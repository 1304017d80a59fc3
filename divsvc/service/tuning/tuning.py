"""A stored tuning, as calls return it."""

from typing import TYPE_CHECKING, Literal

import pandas as pd

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.metrics.registry import METRICS, title
from divsvc.service.results import Stored
from divsvc.service.tuning.stored_answers import read_answer
from divsvc.storage import tunings
from divsvc.storage.database import Database
from divsvc.storage.feature_sets import FEATURE_SETS
from divsvc.storage.session import Session
from divsvc.storage.tunings import TuningRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from divsvc.report.figures import Curves

FigureName = Literal["trade-off", "genres", "exposure"]


class Tuning(Stored[TuningRecord]):
    """The setting to use, what it costs, and how sure that is. It is named after its pool.

    Attributes:
        fits: Whether some setting is shown to improve the metric within the budget. If not, the plain list is chosen.
        method: The chosen method.
        diversity: Its setting.
        settings: The keywords with which `rerank` makes the chosen lists: the method, k, rules and every option.
        changes: A row for each metric: its mean under the plain and the chosen lists, the change with a paired 95%
            interval, both again as a share of the plain figure, and the share of users who are worse off.
        rivals: A row for each method that has a setting in budget, from the best: that setting, its measured loss,
            the bound that it was judged by, and its difference from the best with an interval.
        curves: Its rows of `tuning_points`: every metric, for every setting and held-out part.
    """

    def __init__(self, database: Database, session: Session, record: TuningRecord) -> None:
        super().__init__(database, record)
        self._answer = read_answer(record)
        self.fits = self._answer["fits"]
        self.headline = self._answer["headline"]
        self.notes = self._answer["notes"]
        self.method = str(self._answer["settings"]["method"])
        self.diversity = checks.number("diversity", self._answer["settings"]["diversity"])
        self.settings = dict(self._answer["settings"])
        if features := _features_to_name(session, record):
            self.settings["features"] = features
        self.changes = pd.DataFrame(self._answer["changes"])
        self.rivals = pd.DataFrame(self._answer["rivals"])
        self.curves = tunings.points_frame(session, record)

    def sections(self) -> dict[str, pd.DataFrame]:
        """The changes and the rivals."""
        is_on_split = self.curves["part"].notna().any()
        reported_on = ", with accuracy on the test part" if is_on_split else ""
        chosen_on = ", on the validation part" if is_on_split else ""
        changes = self.changes.drop(columns=["relative_low", "relative_high"], errors="ignore")
        return {
            f"Against the plain list{reported_on}, and 95% intervals": changes,
            f"Each method's best setting within the budget{chosen_on}": self.rivals,
        }

    def to_pandas(self) -> pd.DataFrame:
        """The trade-off curves."""
        return self.curves

    def plot(self, figure: FigureName = "trade-off", metric: str | None = None) -> "Figure":
        """Draw one of the report's figures.

        Args:
            figure: "trade-off" for each method's curve, "genres" for the genres' shares before and after, or
                "exposure" for how much of the lists the most shown items fill.
            metric: What the trade-off curves show. By default, the tuned metric.

        Returns:
            A matplotlib figure, which shows itself in a notebook.

        Raises:
            OptionError: If the figure or the metric is unknown, or the tuning has no values of that metric.
        """
        from divsvc.report import figures

        checks.choice("figure", figure, ("trade-off", "genres", "exposure"))
        if figure == "trade-off":
            metric = checks.choice("metric", metric or self.record.parameters["metric"], METRICS)
            if self.curves[metric].isna().all():
                raise OptionError(f"the tuning {self.record.label} has no values of {title(metric)}; choose another")
            return figures.trade_off(curves_to_draw(self), metric)
        if metric is not None:
            raise OptionError(f"metric is for the figure 'trade-off', not for {figure!r}")
        if figure == "genres":
            return figures.genre_shares(self._answer["genre_shares"], self.method)
        return figures.exposure(self._answer["exposure"], self.method)


def curves_to_draw(tuning: Tuning) -> "Curves":
    from divsvc.report.figures import Curves

    question = tuning.record.parameters
    swept = question.get("swept", "diversity")
    points = tuning.curves[tuning.curves["part"].fillna("") != "test"]
    is_chosen = (points["method"] == tuning.method) & (points[swept] == tuning.settings[swept])
    leaders = list(tuning.rivals.get("method", ()))
    return Curves(points, question["loss"], question["max_loss"], leaders, points[is_chosen])


def _features_to_name(session: Session, record: TuningRecord) -> str | None:
    """The feature set that was tuned under, unless `rerank` takes that one by default."""
    if record.parameters["features"] is not None:
        return record.parameters["features"]
    used = FEATURE_SETS.find(session, record.feature_set_id)
    source_id = used.parameters.get("source", used.id)  # on a split, the set is made again from another's recipe
    default = FEATURE_SETS.newest(session, "default")
    if default is not None and default.id == source_id:
        return None
    sources = FEATURE_SETS.where(session, "feature_set_id = ?", [source_id])
    return sources[0].label if sources else used.label
