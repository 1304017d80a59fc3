"""The calls of `Service` that fetch, inspect and export stored runs."""

from pathlib import Path
from typing import TYPE_CHECKING

from divsvc.arguments import Id, PathLike, Reference
from divsvc.service.job_log import logged
from divsvc.service.runs import history
from divsvc.service.runs.run import Run
from divsvc.service.state import ServiceState
from divsvc.storage import lists as stored_lists
from divsvc.storage import runs as stored_runs
from divsvc.storage.exports import FileFormat

if TYPE_CHECKING:
    import pandas as pd

    from divsvc.service.runs.explanation import Explanation
    from divsvc.service.runs.export import Exported


class RunReadingCalls(ServiceState):
    def run(self, run: Reference, version: int | None = None) -> Run:
        """Fetch a stored run.

        Args:
            run: The run. A bare name means the version that it serves, or else its newest.
            version: The version of that name.

        Returns:
            The run.

        Raises:
            NotFoundError: If there is no such run.
        """
        with self.database.read() as session:
            return Run(self.database, session, stored_runs.find(session, run, version))

    def runs(self, name: str | None = None) -> "pd.DataFrame":
        """List the stored runs.

        Args:
            name: Only the runs of this name.

        Returns:
            A row for each run, with its settings and whether it is published.
        """
        with self.database.read() as session:
            return session.frame(*stored_lists.runs_query(name))

    def show(self, run: Reference, user: Id | None = None, *, version: int | None = None) -> "pd.DataFrame":
        """Read a stored run's lists.

        Args:
            run: The run.
            user: Only this user's list.
            version: The version of the run's name.

        Returns:
            A row for each user and rank, with titles and genres.

        Raises:
            NotFoundError: If there is no such run, or it has no list for the user.
        """
        with self.database.read() as session:
            return session.frame(*history.show_query(session, run, version, user))

    def diff(self, old: Reference, new: Reference | None = None, *, user: Id | None = None) -> "pd.DataFrame":
        """Compare the lists of two runs.

        Args:
            old: The earlier run. Given alone, it is compared with the version that its name served before it.
            new: The later run.
            user: Only this user's lists.

        Returns:
            A row for each item that came, went or moved.

        Raises:
            NotFoundError: If there is no such run, or neither has a list for the user.
            OptionError: If one run is personal and the other for everyone.
        """
        with self.database.read() as session:
            return session.frame(*history.diff_query(session, old, new, user))

    def explain(self, run: Reference, user: Id | None = None, *, version: int | None = None) -> "Explanation":
        """Say what each row of a stored list adds and what placed it, and what the list dropped.

        Args:
            run: The run.
            user: Whose list, if the run has one for each user.
            version: The version of the run's name.

        Returns:
            The explanation.

        Raises:
            NotFoundError: If there is no such run, or it has no list for the user.
            OptionError: If the run was stored without its pool.
        """
        from divsvc.service.runs import explanation

        with self.database.read() as session:
            return explanation.explain(session, run, user, version)

    @logged
    def export(
        self,
        run: Reference,
        path: PathLike,
        *,
        version: int | None = None,
        format: FileFormat | None = None,
        table: str | None = None,
    ) -> "Path | Exported":
        """Write a run's lists to a file, or to a table in a PostgreSQL database.

        Args:
            run: The run.
            path: The file, which is replaced only once the new one is whole; "-" for standard output; or a
                database's URL, as in "postgresql://host/db", which needs the extra `postgres`.
            version: The version of the run's name.
            format: For a file; by default, as its ending says. "csv" is for spreadsheets, and puts an apostrophe
                before text that one would run as a formula. "exact-csv" is for bulk loads, and changes nothing.
            table: For a database: NAME or SCHEMA.NAME. It changes in one transaction, and only the lists that
                differ are sent.

        Returns:
            The file's path, or what changed in the table.

        Raises:
            NotFoundError: If there is no such run.
            OptionError: If the format is unknown, the path is not a file in an existing folder, or the table is
                not one that divsvc made for lists with such ids.
            StorageError: If the other database can't be reached, or refuses the change.
        """
        from divsvc.service.runs import export

        return export.export(self.database, run, path, version, format, table)
