"""Users' own ids, which may be text, and the integers that are stored for them."""

from typing import TYPE_CHECKING, Literal

from divsvc.storage.session import Session
from divsvc.storage.versions import get_counter, set_counter
from divsvc.values.ids import read_integer, read_text

if TYPE_CHECKING:
    import pyarrow as pa

    from divsvc.values.id_index import IdIndex, UserIndex

# Erasures before 0.3.0 did not record which internal ids they freed, so new users of such a database start above this.
MAX_UNRECORDED_USER_ID = 2**30


def have_text_ids(session: Session) -> bool:
    return session.value("SELECT EXISTS (FROM users)")


def user_kind(session: Session) -> Literal["key", "integer", "id"]:
    """A database's user ids are all text ("key") or all integers, as the first ones were. "id" if it has none."""
    return session.value(
        """
        SELECT CASE
            WHEN EXISTS (FROM users) OR EXISTS (FROM counters WHERE kind = 'users') THEN 'key'
            WHEN EXISTS (FROM ratings) OR EXISTS (FROM splits)
                OR EXISTS (FROM pools WHERE len(chunk_starts) > 0 AND (parameters ->> 'keyed_by') IS NULL)
                OR EXISTS (FROM run_lists JOIN runs USING (run_id) WHERE user_id NOTNULL AND keyed_by IS NULL)
                OR EXISTS (FROM list_metrics WHERE user_id NOTNULL AND run_id IS NULL)
                THEN 'integer'
            ELSE 'id'
        END
        """
    )


def text_user_index(session: Session) -> "IdIndex":
    """The users who have text ids, who are all or none."""
    from divsvc.values.id_index import IdIndex

    table = session.arrow("SELECT user_id, user_key FROM users ORDER BY user_id")
    return IdIndex("user", table["user_id"].to_numpy(), table["user_key"])


def get_last_user_id(session: Session) -> int:
    """The highest internal id that a text id has ever had, or 0."""
    reserved_id = get_counter(session, "users")
    erasures = "FROM data_versions WHERE source = 'forget_users' AND list_contains(changed, 'users')"
    if not reserved_id and session.value(f"SELECT EXISTS ({erasures})"):
        reserved_id = MAX_UNRECORDED_USER_ID
    return max(reserved_id, session.value("SELECT coalesce(max(user_id), 0) FROM users"))


def reserve_user_ids(session: Session) -> None:
    """Before users are deleted, so that their internal ids are never assigned again."""
    if last_id := get_last_user_id(session):
        set_counter(session, "users", "", last_id)


def add_users(session: Session, users: "pa.Table") -> None:
    session.insert("users", users)


def user_index(session: Session) -> "UserIndex":
    """For finding many users."""
    from divsvc.values.id_index import AnyInteger

    return text_user_index(session) or AnyInteger()


def find_user(session: Session, user: object) -> int | None:
    """One user's stored id, or None if the database can't have that user."""
    if not have_text_ids(session):
        return read_integer(user)
    return session.value("SELECT user_id FROM users WHERE user_key = ?", [read_text(user)])


def user_name(session: Session, user_id: int | None) -> str:
    """How a message names a list's owner."""
    if user_id is None:
        return "the list for everyone"
    list_key = session.value("SELECT list_key FROM list_keys WHERE key_id = ?", [user_id])
    if list_key is not None:
        return f"the key {list_key!r}"
    key = session.value("SELECT user_key FROM users WHERE user_id = ?", [user_id])
    return f"user {user_id if key is None else key!r}"
