"""What a merge does that its caller may not expect."""

from divsvc import checks
from divsvc.storage import runs
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session

NAMED_RULES = 10


def on_rules_left_out(session: Session, served: RunRecord) -> list[str]:
    """For a merge that was given no rules. Any of the runs that made the served lists may have had some."""
    makers = reversed(runs.makers(session, served))
    rules = list(dict.fromkeys(f"{rule!r:.200}" for maker in makers for rule in maker.params.get("rules", ())))
    if not rules:
        return []
    named = ", ".join(rules[:NAMED_RULES])
    if len(rules) > NAMED_RULES:
        named += f", and {len(rules) - NAMED_RULES:,} more"
    return [
        f"The new lists follow no rules, though lists of {served.label} were made under these: {named}. A merge "
        "inherits no rules, so give them again, or pass rules=[] (--rules '[]') to say that you mean none."
    ]


def on_limits_not_counted(session: Session, name: str, has_own_limits: bool) -> list[str]:
    """For a merge of lists that were made elsewhere, with no knowledge of those that stay."""
    served = runs.published(session, name)
    if served is None or not (has_own_limits or served.params.get("exposure")):
        return []
    return [
        f"Limits on exposure may not hold, as these lists were made without counting those of {served.label}. "
        "A merge by rerank counts them."
    ]


def on_nothing_published(session: Session, run: RunRecord) -> str:
    """For a merge that had no lists to keep."""
    note = f"Nothing was published as {run.name!r}, so the merge had no lists to keep"
    if runs.is_personal(session, run):
        owners = checks.counted(run.lists, run.keyed_by or "user")
        note += f", and now has lists only for this run's {owners}"
    close = checks.closest(run.name, runs.published_names(session))
    return f"{note}." if close is None else f"{note}; did you mean {close!r}?"
