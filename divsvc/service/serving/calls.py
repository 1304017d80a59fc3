"""The calls of `Service` that serve lists."""

from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Unpack, cast

from divsvc.arguments import Id, Ids, OnUnknown, Reference
from divsvc.methods.keywords import takes_options
from divsvc.methods.registry import DEFAULT_METHOD, MethodName
from divsvc.methods.request import Options
from divsvc.service.state import ServiceState
from divsvc.values.ids import as_ids

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from divsvc.service.serving.live import LiveList


class ServingCalls(ServiceState):
    def recommend(
        self, user_id: Ids | None = None, name: str | None = None, *, fallback: str | None = None
    ) -> "pd.DataFrame":
        """Read published lists, from memory.

        Args:
            user_id: One user or many. It may be left out for a list that is meant for everyone.
            name: The list's name. It may be left out if only one is published.
            fallback: The name of the list for users who have none.

        Returns:
            A row for each user and rank, in the order asked, with titles and genres.

        Raises:
            NotFoundError: If no such list is published, or a user has neither a list nor a fallback.
            OptionError: If the user or the name is needed and left out.
        """
        from divsvc.service.serving.frames import recommend

        users = None if user_id is None else as_ids("user_id", user_id)
        return self._follower.answer(recommend, users, name, fallback)

    @takes_options
    def diversify(
        self,
        item_ids: Ids,
        scores: "ArrayLike",
        k: int = 10,
        method: MethodName = DEFAULT_METHOD,
        diversity: float | None = None,
        *,
        features: Reference = "default",
        user: Id | None = None,
        on_unknown: OnUnknown = "error",
        **options: Unpack[Options],
    ) -> "LiveList":
        """Rerank a live request from stored features, which are held in memory. Nothing is written.

        Args:
            item_ids: The candidates.
            scores: Their scores; higher is better. -inf or a float's lowest value marks a non-candidate.
            k: The length of the list.
            method: One of `divsvc.METHODS`.
            diversity: From 0 (score order) to 1. By default, the method's own.
            features: The feature set that says which items are alike.
            user: Whose ratings to use, for genre preferences, `recent` and excluding what is "rated".
            on_unknown: "drop" to leave out candidates and `recent` items that the feature set lacks. A note counts
                them, and `indices` still refer to `item_ids` as given.
            **options

        Returns:
            The list.

        Raises:
            NotFoundError: If an item or the feature set does not exist.
            DataError: If an item stands twice, or a score is NaN.
            OptionError: If an argument or a rule is not valid.
            InfeasibleError: If no list meets the rules.
        """
        given = cast(dict[str, object], options)
        live = self._live
        call = live.read_call(item_ids, scores, k, method, diversity, features, user, on_unknown, given)
        return self._follower.answer(live.diversify, call)

    @cached_property
    def _live(self) -> ModuleType:
        """Imported on first use. An import statement in each call would cost a tenth of its time."""
        from divsvc.service.serving import live

        return live
