"""The calls of `Service` that make runs, and change what is served."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Unpack

from divsvc import checks
from divsvc.arguments import Ids, OnUnknown, Reference, TableSource
from divsvc.methods.keywords import takes_options
from divsvc.methods.registry import DEFAULT_METHOD, MethodName
from divsvc.methods.request import Options
from divsvc.reranking.requests import read_request
from divsvc.service.buffering import buffer_argument, buffer_options
from divsvc.service.job_log import logged
from divsvc.service.runs import publishing
from divsvc.service.runs.publishing import Destination, Guard
from divsvc.service.runs.run import Run
from divsvc.service.state import ServiceState
from divsvc.storage import publications
from divsvc.storage import runs as stored_runs
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session

if TYPE_CHECKING:
    from divsvc.service.runs.availability import Availability


class RunCalls(ServiceState):
    @logged
    @takes_options
    def rerank(
        self,
        pool: Reference = "popular",
        method: MethodName = DEFAULT_METHOD,
        diversity: float | None = None,
        k: int = 10,
        *,
        name: str | None = None,
        features: Reference = "default",
        users: Ids | None = None,
        publish: bool | None = None,
        merge: bool = False,
        replace: bool = False,
        tolerance: float = 0.0,
        **options: Unpack[Options],
    ) -> Run:
        """Make a list for every user of a pool, and store them as the next version of a name.

        Args:
            pool: The stored pool.
            method: One of `divsvc.METHODS`.
            diversity: From 0 (score order) to 1. By default, the method's own.
            k: The length of a list.
            name: The list's name. By default POOL-METHOD.
            features: The feature set that says which items are alike.
            users: Only these users of the pool.
            publish: Whether to serve the run. By default it is, unless it is on a split, or is over some
                `users` and no merge.
            merge: Keep the published lists of the users whom this run doesn't cover. Their rules do not carry
                over: give `rules` again, or `rules=[]` for none.
            replace: Publish even if users lose their list, or most of it.
            tolerance: The share of users who may lose their list without `replace`, from 0 to 1.
            **options

        Returns:
            The stored run.

        Raises:
            OptionError: If an argument or a rule is not valid, or publishing would take lists away.
            NotFoundError: If the pool, the feature set, a user or a pinned item does not exist.
            InfeasibleError: If some user's pool has no list that meets the rules.
        """
        from divsvc.service.runs import reranking

        request = read_request(method, k, diversity, buffer_options(options))
        has_stated_rules = options.get("rules") is not None
        destination = Destination(name, publish, merge, Guard(replace, tolerance), has_stated_rules)
        return reranking.rerank(
            self.database, self._cache, request, pool, features, buffer_argument(users), destination
        )

    @logged
    def add_run(
        self,
        name: str,
        lists: TableSource,
        settings: Mapping[str, object],
        *,
        pool: Reference | None = None,
        features: Reference = "default",
        publish: bool | None = None,
        merge: bool = False,
        replace: bool = False,
        tolerance: float = 0.0,
    ) -> Run:
        """Store lists that divsvc made elsewhere, such as on Spark, as a run.

        Args:
            name: The list's name.
            lists: user_id, rank, item_id, score and pool_rank.
            settings: The method, k, diversity and options that made them.
            pool: The stored pool that they came from, which `explain` needs.
            features: The feature set that they were made with.
            publish: Whether to serve the run. By default it is, unless it is on a split or lacks some of the
                pool's users.
            merge: Keep the published lists of the users whom this run doesn't cover.
            replace: Publish even if users lose their list, or most of it.
            tolerance: The share of users who may lose their list without `replace`, from 0 to 1.

        Returns:
            The stored run.

        Raises:
            DataError: If the ranks have gaps, an item is unknown, or the lists don't match the pool.
            OptionError: If the settings are not valid, or publishing would take lists away.
        """
        from divsvc.service.runs import importing

        has_stated_rules = isinstance(settings, Mapping) and settings.get("rules") is not None
        destination = Destination(name, publish, merge, Guard(replace, tolerance), has_stated_rules)
        return importing.add_run(self.database, lists, settings, pool, features, destination)

    @logged
    def publish(
        self, run: Reference, version: int | None = None, *, replace: bool = False, tolerance: float = 0.0
    ) -> Run:
        """Serve a version of a list, or roll back to one.

        Args:
            run: The run. A bare name means its newest version.
            version: The version of that name.
            replace: Publish even if users lose their list, or most of it.
            tolerance: The share of users who may lose their list without `replace`, from 0 to 1.

        Returns:
            The run that the name now serves. If the version holds items that are unavailable by now, that is a new
            version, in which those lists are filled up again.

        Raises:
            NotFoundError: If this database has no such run.
            OptionError: If publishing would take lists away.
        """
        guard = Guard(replace, tolerance)

        def find_run(session: Session) -> RunRecord:
            return stored_runs.whole(stored_runs.RUNS.find(session, run, version))

        def commit(session: Session, record: RunRecord) -> Run:
            served = publishing.publish(session, record, guard)
            return Run(self.database, session, served.run, served.notes)

        return self.database.write_if_unchanged(lambda session: session.track(find_run), commit)

    @logged
    def unpublish(self, name: str) -> Run:
        """Stop serving a list. Its versions stay, and `publish` serves one again.

        Args:
            name: The list's name.

        Returns:
            The run that it served.

        Raises:
            NotFoundError: If no list of that name is published.
        """
        name = checks.label("name", name)

        def commit(session: Session, current: RunRecord) -> Run:
            publications.add_withdrawal(session, current)
            return Run(self.database, session, current)

        return self.database.write_if_unchanged(lambda session: session.track(publishing.find_published, name), commit)

    @logged
    def set_available(
        self, item_ids: Ids, available: bool = True, *, on_unknown: OnUnknown = "error"
    ) -> "Availability":
        """Take items out of everything that is served, or let them back in.

        Each published list that holds an unavailable item is filled up again from its own pool, by its own method
        and rules, in a new version. Items that are let back in can be picked from the next rerank on.

        Args:
            item_ids: One item or many.
            available: False to take them out.
            on_unknown: "drop" to pass over items that the catalogue lacks.

        Returns:
            What changed.

        Raises:
            NotFoundError: If an item is unknown.
        """
        from divsvc.service.runs import availability

        return availability.set_available(self.database, self._cache, item_ids, available, on_unknown)
