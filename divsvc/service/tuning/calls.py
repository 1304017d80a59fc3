"""The calls of `Service` that choose a setting and report on it."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from divsvc.arguments import Ids, PathLike, Reference
from divsvc.methods.keywords import takes_options
from divsvc.methods.registry import MethodName
from divsvc.methods.request import Options
from divsvc.service.job_log import logged
from divsvc.service.state import ServiceState
from divsvc.storage.tunings import TUNINGS, listing_query

if TYPE_CHECKING:
    import pandas as pd

    from divsvc.service.tuning.tuning import Tuning

DEFAULT_METRIC = "ilmd"


class TuningCalls(ServiceState):
    @takes_options
    @logged
    def tune(
        self,
        pool: Reference = "popular",
        max_loss: float = 0.02,
        *,
        metric: str = DEFAULT_METRIC,
        loss: str | None = None,
        methods: MethodName | Iterable[MethodName] | Literal["all"] | None = None,
        diversities: float | Iterable[float] | None = None,
        spreads: float | Iterable[float] | None = None,
        k: int = 10,
        features: Reference = "default",
        users: Ids | None = None,
        sample: int | None = 20_000,
        min_rating: float | None = None,
        **options: Unpack[Options],
    ) -> "Tuning":
        """Find the method and diversity that give the most variety within a budget. It publishes nothing.

        On a split it chooses on the validation part, and reports accuracy on the test part. An option goes to the
        methods that take it. The plain lists, which losses are measured from, obey the rules too.

        Args:
            pool: The stored pool.
            max_loss: The budget: the share of the plain lists' `loss` that may be given up.
            metric: What to improve: any metric of diversity, popularity or exposure.
            loss: What the budget is on: "score_kept", "overlap" or any accuracy metric. By default "ndcg" on a
                split, and else "score_kept".
            methods: The methods to try. By default, all that the items can serve, with those you have registered.
            diversities: Try exactly these. By default a grid is tried, and refined where the budget ends.
            spreads: Sweep `spread` over exactly these, with each method at one diversity. By default it is swept
                for "catalogue_coverage", "tail_share" and "gini", with `top` and the default method.
            k: The length of a list.
            features: The feature set that says which items are alike.
            users: Measure only these users of the pool.
            sample: Measure a seeded sample of this many users, if the pool has more. None takes all.
            min_rating: Count only held-out ratings of at least this as hits.
            **options

        Returns:
            The stored tuning. `svc.rerank(pool, **tuning.settings)` makes the chosen lists.

        Raises:
            OptionError: If an argument or a rule is not valid, or accuracy is asked for on a pool with no split.
            NotFoundError: If the pool, the feature set, a user or a pinned item does not exist.
            DataError: If the metric is not defined for these lists, or the split must be made again.
            InfeasibleError: If some user's pool has no list that meets the rules.
        """
        from divsvc.service.tuning import tuner
        from divsvc.service.tuning.question import Question

        question = Question(
            pool=pool,
            max_loss=max_loss,
            metric=metric,
            loss=loss,
            methods=methods,
            diversities=diversities,
            spreads=spreads,
            k=k,
            features=features,
            users=users,
            sample=sample,
            min_rating=min_rating,
            options=options,
        )
        return tuner.tune(self.database, self._cache, question)

    def tuning(self, tuning: Reference, version: int | None = None) -> "Tuning":
        """Fetch a stored tuning.

        Args:
            tuning: Its name, which is that of its pool, or any other reference.
            version: Which version of that name. By default, the newest.

        Returns:
            The tuning, as `tune` returned it.

        Raises:
            NotFoundError: If there is no such tuning.
        """
        from divsvc.service.tuning.tuning import Tuning

        with self.database.read() as session:
            return Tuning(self.database, session, TUNINGS.find(session, tuning, version))

    def tunings(self, name: str | None = None) -> "pd.DataFrame":
        """List the stored tunings.

        Args:
            name: Only the tunings of this name.

        Returns:
            A row for each tuning, with its pool, what was asked and what was chosen.
        """
        with self.database.read() as session:
            return session.frame(*listing_query(name))

    def report(
        self, path: PathLike = "report.html", tuning: Reference | None = None, *, pool: Reference | None = None
    ) -> Path:
        """Write a tuning as one HTML file that opens offline.

        Args:
            path: The file, which is replaced if it exists.
            tuning: The tuning. By default the newest; if there is none, one is made with the defaults of `tune`.
            pool: Take this pool's newest tuning.

        Returns:
            The file's path.

        Raises:
            NotFoundError: If the tuning or the pool does not exist, or the database has no pool.
            OptionError: If the path is not a file in an existing folder, or the tuning is of another pool.
        """
        from divsvc.service.tuning import reporting

        return reporting.write_report(self.database, path, tuning, pool, self.tune)
