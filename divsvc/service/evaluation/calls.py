"""The calls of `Service` that hold data out and measure lists."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Literal, Unpack

from divsvc.arguments import ColumnNames, Id, OnUnknown, Reference, TableSource
from divsvc.methods.keywords import takes_options
from divsvc.methods.registry import MethodName
from divsvc.methods.request import Options
from divsvc.service.evaluation.split import Split
from divsvc.service.job_log import logged
from divsvc.service.state import ServiceState
from divsvc.storage import splits as stored_splits
from divsvc.storage.splits import SPLITS

if TYPE_CHECKING:
    import pandas as pd

    from divsvc.service.evaluation.comparison import Comparison
    from divsvc.service.evaluation.evaluation import Evaluation

SplitKind = Literal["time", "last", "random", "date"]
type GivenLists = Reference | TableSource


class EvaluationCalls(ServiceState):
    @logged
    def split(
        self,
        name: str = "holdout",
        by: SplitKind | None = None,
        *,
        test: float | None = None,
        validation: float | None = None,
        at: str | date | None = None,
        seed: int | None = None,
        truth: TableSource | None = None,
        columns: ColumnNames | None = None,
        on_unknown: OnUnknown | None = None,
    ) -> Split:
        """Divide the ratings into train, validation and test, or hold out a table of your own.

        In a split by time, each event of a repeated user and item goes to the part that its time falls in.

        Args:
            name: The split's name.
            by: "time", the default, holds out each user's latest ratings, "last" their last two, and "random" any.
                "date" holds out everyone's ratings from one date on.
            test: The share of the ratings for the test part. By default 0.2.
            validation: The share for the validation part. By default 0.1. With "date" it is a share of the
                ratings before the test part.
            at: For "date": when the test part starts, in UTC unless it has a zone. It takes the place of `test`.
            seed: For the random order, which also decides between ratings that have one time. By default 0.
            truth: Your own held-out users and items, perhaps with a `rating`, a `relevance`, a `part` and a
                `rated_at`. A pair's stored events before that time stay in training.
            columns: Your names for the columns of `truth`.
            on_unknown: For a row of `truth` with a missing id or an unknown item: "error", the default, or "drop".

        Returns:
            The split.

        Raises:
            OptionError: If an option is not valid, or has no use with the others.
            DataError: If there are no ratings, they lack times that `by` needs, or `truth` can't be read.
        """
        from divsvc.service.evaluation import splitting

        options = splitting.SplitOptions(
            by=by,
            test=test,
            validation=validation,
            at=at,
            seed=seed,
            truth=truth,
            columns=columns,
            on_unknown=on_unknown,
        )
        return splitting.split(self.database, name, options)

    def splits(self, name: str | None = None) -> "pd.DataFrame":
        """List the stored splits.

        Args:
            name: Only the splits of this name.

        Returns:
            A row for each split, with its settings and the sizes of its parts.
        """
        with self.database.read() as session:
            return session.frame(stored_splits.LISTING, [name])

    def stored_split(self, split: Reference = "holdout", version: int | None = None) -> Split:
        """Fetch a stored split.

        Args:
            split: The split. A bare name means its newest version.
            version: The version of that name.

        Returns:
            The split.

        Raises:
            NotFoundError: If there is no such split.
        """
        with self.database.read() as session:
            return Split(self.database, session, SPLITS.find(session, split, version))

    @takes_options
    def compare(
        self,
        pool: Reference = "popular",
        methods: MethodName | Iterable[MethodName] | None = None,
        *,
        user: Id | None = None,
        k: int = 10,
        diversity: float | None = None,
        features: Reference = "default",
        classic: bool = False,
        **options: Unpack[Options],
    ) -> "Comparison":
        """Put one pool's plain list beside each method's. Nothing is written.

        Args:
            pool: The pool.
            methods: The methods, or "all". By default distinct, coverage, mmr and topic. `classic` omits distinct.
            user: Whose lists to show. By default the pool's first user's.
            k: The length of a list.
            diversity: From 0 to 1, for every method. By default each method's own.
            features: The feature set.
            classic: Whether to use the classic features and settings.
            **options

        Returns:
            The lists, and what each gains and costs.

        Raises:
            NotFoundError: If there is no such pool, feature set or user.
            OptionError: If an option is not valid, or none of the methods takes it.
            InfeasibleError: If no list meets the rules.
        """
        from divsvc.service.evaluation import comparison

        asked = comparison.ComparisonOptions(
            pool=pool,
            methods=methods,
            user=user,
            k=k,
            diversity=diversity,
            features=features,
            classic=classic,
            request_options=options,
        )
        with self.database.read() as session:
            return comparison.compare(session, self._cache, asked)

    @logged
    def evaluate(
        self,
        *runs: GivenLists | Sequence[GivenLists] | Mapping[str, GivenLists],
        features: Reference = "default",
        split: Reference | None = None,
        part: Literal["validation", "test"] = "test",
        truth: TableSource | None = None,
        min_rating: float | None = None,
        score_all_users: bool | None = None,
        k: int | None = None,
        baseline: Reference | None = None,
        by: Literal["activity", "mainstream"] | TableSource | None = None,
        metrics: Mapping[str, Callable[..., float | None]] | None = None,
        columns: ColumnNames | None = None,
        truth_columns: ColumnNames | None = None,
        on_unknown: OnUnknown = "error",
    ) -> "Evaluation":
        """Measure lists from anywhere, and store the figures with their settings. Nothing is published.

        Sets of lists are compared on the users and the length that they have in common. Those that share few
        users, as the arms of an A/B test do, are each measured on their own, and a user with no hit counts as 0.
        On the test part, validation items are neither hits nor misses.

        Args:
            *runs: Runs, or tables of user, item and rank (or score). A dict gives each a name.
            features: The feature set under which all are measured.
            split: The split whose held-out items are the hits. By default the one that the runs' pools are on.
            part: Which part of the split.
            truth: In the place of a split, a table of later events: users and items, perhaps with a `rating` or a
                `relevance`. One of 0 or less is no hit.
            min_rating: Count only items rated at least this as hits.
            score_all_users: Whether a user with no held-out item has an accuracy of 0, or is left out. By default
                true for an A/B test: sets of lists for different users, or the segments of a `by` table with `truth`.
            k: Measure each list's first k items. By default, the shortest k of the sets.
            baseline: The name of the lists, or the run, that the others are compared with in `changes`.
            by: Also measure segments of users: thirds by "activity" or by "mainstream" taste, or those in a table
                of user and segment.
            metrics: Your own metrics by name. Each is a function that takes a list's item ids in rank order, and
                the user's id if it has a second parameter. It returns a number, higher being better, or None.
            columns: Your names for the columns of the tables of lists, or if there is none, of `truth`.
            truth_columns: Your names for the columns of `truth`.
            on_unknown: For a table's row with a missing id or an unknown item: "error" or "drop".

        Returns:
            The means, each user's values, and the changes and segments that were asked for.

        Raises:
            NotFoundError: If there is no such run, split or feature set.
            OptionError: If options don't go together, a run learnt from what the split holds out, or one of your
                metrics fails.
            DataError: If a table can't be read, a run has no users left, or an earlier release made the split wrongly.
        """
        from divsvc.ingest.sources import reusable
        from divsvc.service.evaluation import evaluating, inputs, own_metrics

        options = evaluating.EvaluationOptions(
            features=features,
            split=split,
            part=part,
            truth=None if truth is None else reusable(truth),
            min_rating=min_rating,
            score_all_users=score_all_users,
            k=k,
            baseline=baseline,
            by=None if by is None else reusable(by),
            metrics=own_metrics.read_own_metrics(metrics),
            columns=columns,
            truth_columns=truth_columns,
            on_unknown=on_unknown,
        )
        return evaluating.evaluate(self.database, self._cache, inputs.named_lists(runs), options)
