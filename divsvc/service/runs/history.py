"""Looking into stored runs. It imports nothing heavy, as read commands must start quickly."""

from divsvc.errors import NotFoundError, OptionError
from divsvc.storage import data_versions, list_keys, lists, runs
from divsvc.storage.lists import Query
from divsvc.storage.pools import POOLS, PoolRecord
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session

# The tables that explaining or measuring a run reads as they are today, and what a note calls each.
_READ_TODAY = {"ratings": "ratings", "items": "items", "item_attributes": "attributes"}


def audience(session: Session, run: RunRecord) -> str:
    """Whom its lists are for, as in "each user"."""
    return f"each {run.keyed_by or 'user'}" if runs.is_personal(session, run) else "everyone"


def list_owner(session: Session, run: RunRecord, user: object) -> int | None:
    """The stored id of a user who has a list in the run; None if the list is for everyone."""
    if not runs.is_personal(session, run):
        return None
    if user is None:
        raise OptionError(f"{run.label} has a list for each {run.keyed_by or 'user'}; name one")
    user_id = list_keys.find_owner(session, run.keyed_by, user)
    if user_id is None or lists.outcome(session, run, user_id) is None:
        raise NotFoundError(f"{run.label} has no list for the {run.keyed_by or 'user'} {user!r}")
    return user_id


def show_query(session: Session, reference: object, version: int | None, user: object) -> Query:
    run = runs.find(session, reference, version)
    return lists.rows_query(session, run, None if user is None else list_owner(session, run, user))


def diff_query(session: Session, old: object, new: object, user: object) -> Query:
    """With one run given, it is compared with the version that was served before it."""
    later = runs.find(session, old if new is None else new)
    earlier = runs.find_previous(session, later) if new is None else runs.find(session, old)
    if earlier is None:
        raise NotFoundError(f"{later.label} has no earlier version; name two runs to compare")
    audiences = [audience(session, earlier), audience(session, later)]
    if audiences[0] != audiences[1]:
        raise OptionError(f"one run has a list for {audiences[0]} and the other for {audiences[1]}, so no lists match")
    if user is None:
        return lists.diff_query(session, earlier, later, None)
    try:
        owner = list_owner(session, later, user)
    except NotFoundError:
        owner = list_owner(session, earlier, user)
    return lists.diff_query(session, earlier, later, owner)


def pool_of(session: Session, run: RunRecord) -> PoolRecord:
    if run.pool_id is None:
        raise OptionError(f"{run.label} was made elsewhere, and registered without its pool")
    return POOLS.find(session, run.pool_id)


def changes_note(session: Session, run: RunRecord) -> list[str]:
    """What has been loaded anew since the run, of the things that explaining or measuring it reads."""
    changed_tables = data_versions.changed_since(session, run.data_version)
    changed = [word for table, word in _READ_TODAY.items() if table in changed_tables]
    if not changed:
        return []
    return [
        f"The {' and '.join(changed)} have changed since {run.label} was made. Its pool, vectors and "
        "genres are as they were; titles, popularity, genre preferences and attributes are today's."
    ]
