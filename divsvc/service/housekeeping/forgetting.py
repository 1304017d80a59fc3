"""Erasing users from the database and from its file."""

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.service.results import Result
from divsvc.storage import analyst_tables, forgetting, users
from divsvc.storage.database import Database
from divsvc.storage.session import Session
from divsvc.values.ids import as_ids, read_text


class Forgotten(Result):
    """What `forget_users` erased. It names no user.

    Attributes:
        removed: How many rows went, by table.
        unknown: How many of the ids the database can't have had.
        remaining: The columns that still hold one of the ids, by table. Those tables are yours, and are not changed.
    """

    def __init__(self, asked: int, unknown: int, removed: dict[str, int], remaining: dict[str, list[str]]) -> None:
        self.remaining = remaining
        self.removed = removed
        self.unknown = unknown
        rows = checks.counted(sum(removed.values()), "row")
        self.headline = f"Erased {rows} of {checks.counted(asked - unknown, 'user')}, and rewrote the file"
        self.notes = [", ".join(f"{table}: {count:,}" for table, count in removed.items())] if removed else []
        if unknown:
            self.notes.append(f"The database has no user for {checks.counted(unknown, 'id')}.")
        if remaining:
            tables = ", ".join(f"{table} ({', '.join(columns)})" for table, columns in remaining.items())
            self.notes.append(
                f"Your own tables still hold a forgotten id: {tables}. Delete those rows, then call forget_users "
                "again to clear them from the file's free space."
            )


def forget_users(database: Database, user_ids: object) -> Forgotten:
    given = as_ids("user_ids", user_ids)
    own_ids = {read_text(user) for user in given}
    if not given or None in own_ids:
        raise OptionError(f"user_ids must be one user's id or several, not {user_ids!r:.80}")

    def erase(session: Session) -> tuple[Forgotten, set[str]]:
        stored, is_known = users.user_index(session).stored_ids(given)
        spellings = {str(own) for own in own_ids}
        if not users.have_text_ids(session):
            spellings |= set(map(str, stored.tolist()))
        removed = forgetting.erase(session, stored, spellings)
        remaining = analyst_tables.find_user_ids(session, spellings)
        return Forgotten(len(given), int((~is_known).sum()), removed, remaining), spellings

    return database.erase_users(erase)
