"""The calls of `Service` that remove what is no longer needed."""

from typing import TYPE_CHECKING, Literal

from divsvc.arguments import Ids
from divsvc.service.job_log import logged
from divsvc.service.state import ServiceState

if TYPE_CHECKING:
    from divsvc.service.housekeeping.forgetting import Forgotten
    from divsvc.service.housekeeping.pruning import Pruned


class HousekeepingCalls(ServiceState):
    @logged
    def prune(self, keep: int = 3, *, dry_run: bool = False) -> "Pruned":
        """Remove old runs, pools, feature sets, splits and tunings, and give their disk space back.

        What stays: each name's newest `keep` versions; the last `keep` runs that it served, so that a rollback
        is possible; whatever those were made from; and all of `run_metrics` and `publications`. Either all
        the rest is removed, or nothing is. The file is then rewritten, which needs room for a copy of what
        stays. Without that room it keeps its size, later writes reuse the space, and the result says so.

        Args:
            keep: How many versions of each name stay. Even at 0, the runs that are being served stay, and so
                does the newest of each pool, feature set, split and tuning.
            dry_run: Only say what would be removed.

        Returns:
            The versions removed, and the bytes freed.

        Raises:
            OptionError: `keep` is not a whole number from 0, or `dry_run` is not True or False.
            StorageError: The database can't be written. Nothing was removed.
        """
        from divsvc.service.housekeeping import pruning

        return pruning.prune(self.database, keep, dry_run)

    @logged
    def drop(self, name: str, kind: Literal["run", "pool", "features", "split", "tuning"] = "run") -> "Pruned":
        """Prune every version of one name.

        Args:
            name: The name. A list must be unpublished first.
            kind: What it is the name of.

        Returns:
            The versions removed, and the bytes freed.

        Raises:
            NotFoundError: If there is no such name.
            OptionError: If the name is published, or something that stays was made from it.
        """
        from divsvc.service.housekeeping import pruning

        return pruning.drop(self.database, name, kind)

    @logged
    def forget_users(self, user_ids: Ids) -> "Forgotten":
        """Erase users from every one of divsvc's tables, and from the file's free space.

        A call that is in flight, in any process, stores nothing of theirs either. Tables of your own in the database
        are searched and named, but not changed. The file is written anew, which needs room for a copy beside it and
        another in the temporary folder.

        Args:
            user_ids: One user or many. One whom the database doesn't know is no error.

        Returns:
            How many rows went from each table, and which tables of your own still hold one of the ids.

        Raises:
            OptionError: If an id is not one.
            StorageError: If the file can't be written anew. Nothing was erased.
        """
        from divsvc.service.housekeeping import forgetting

        return forgetting.forget_users(self.database, user_ids)
