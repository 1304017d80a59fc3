"""Why a stored list is as it is, worked out when asked."""

import numpy as np
import pandas as pd

from divsvc.errors import DivsvcError
from divsvc.methods.rules.definitions import Exclusion, Pin
from divsvc.methods.rules.parsing import parse_rules
from divsvc.service.results import Result
from divsvc.service.runs import history
from divsvc.storage import exposure, inserted, items, lists, runs, users
from divsvc.storage.own_ids import replace_internal_ids
from divsvc.storage.session import Session


class Explanation(Result):
    """Why one list is as it is.

    Attributes:
        rows: Each item of the list: its pool rank, the genres that it adds, the nearest item above it, and any
            rule that placed it. In a run with exposure or spread, both tables have each item's price.
        dropped: Each item of the plain top k that went, with the kept item that it is closest to.
    """

    def __init__(self, headline: str, rows: pd.DataFrame, dropped: pd.DataFrame, notes: list[str]) -> None:
        self.headline = headline
        self.rows = rows
        self.dropped = dropped
        self.notes = notes

    def sections(self) -> dict[str, pd.DataFrame]:
        """`rows` and `dropped`."""
        return {"The list": self.rows, "Dropped from the plain list": self.dropped}


def explain(session: Session, reference: object, user: object, version: int | None) -> Explanation:
    asked = runs.find(session, reference, version)
    owner = history.list_owner(session, asked, user)
    run = runs.maker_of(session, asked, owner)
    history.pool_of(session, run)
    outcome = lists.outcome(session, run, owner)
    assert outcome is not None, "the owner has a list"
    rules = [rule for rule in parse_rules(run.params.get("rules", ()), run.k) if not isinstance(rule, Exclusion)]
    relaxed = [rule for rule in rules if rule.number in outcome.dropped_rules]
    candidates = lists.listed_and_top_candidates(session, run, owner)
    inserting = {rule.position for rule in rules if isinstance(rule, Pin) and rule.insert and rule not in relaxed}
    missing = sorted(inserting - set(candidates["rank"].dropna()))
    if missing:
        candidates = pd.concat([candidates, inserted.rows_at(session, run, owner, missing)])
        candidates = candidates.sort_values(["rank", "pool_rank"], ignore_index=True)
    size = int(candidates["rank"].count())
    id_columns = ["item_id", "item_key"] if items.have_text_ids(session) else ["item_id"]
    _add_nearest_listed(candidates, size, own_id=id_columns[-1])
    candidates["new_genres"] = _new_genres(candidates["genres"])
    rows = candidates[:size].astype({"rank": int}).assign(rule=None)

    notes = history.changes_note(session, run)
    if run.id != asked.id:
        notes.append(f"{asked.label} keeps this list from {run.label}.")
    if "refills" in run.params:
        notes.append(f"It takes the place of a list of run {run.params['refills']} that held an unavailable item.")
    if outcome.optimal is False:
        notes.append(
            f"The solver's limit stopped this list short of a proof: it is within {outcome.gap:.2%} of the optimum."
        )
    if "shown" in run.params:
        notes.append("It follows items that were shown before. They count as picked, and are marked as excluded.")
    notes += [f"No list was found that meets every rule, so {rule} was relaxed." for rule in relaxed]
    has_prices = exposure.totals(session, run.id) is not None
    if rules or has_prices:
        from divsvc.service.runs.attribution import attribute_rows

        try:
            attribution = attribute_rows(session, run, owner, rows["pool_rank"].to_numpy() - 1, outcome.dropped_rules)
            rows["rule"] = attribution.reasons
            notes += [_note_on_displaced(item, price) for item, price in attribution.displaced.items()]
        except DivsvcError as error:
            notes.append(f"The run's rules can't be applied to today's data ({error}), so none is shown.")

    who = "everyone" if owner is None else users.user_name(session, owner)
    item = [*id_columns, "title", "pool_rank"]
    nearest = ["nearest_id", "nearest_title", "similarity"]
    dropped = candidates[size:]
    if has_prices:
        item_ids, prices = exposure.prices(session, run.id)
        by_item = pd.Series(prices, item_ids)
        rows = rows.assign(price=rows["item_id"].map(by_item).fillna(0.0))
        dropped = dropped.assign(price=dropped["item_id"].map(by_item).fillna(0.0))
        item.append("price")
    return Explanation(
        headline=f"{run.label} for {who}: {run.method} at diversity {run.diversity:g}",
        rows=replace_internal_ids(rows[["rank", *item, "score", "new_genres", *nearest, "rule"]]),
        dropped=replace_internal_ids(dropped[[*item, "excluded", *nearest]].reset_index(drop=True)),
        notes=notes,
    )


def _note_on_displaced(item: object, price: float) -> str:
    cause = f"its price of {price:.3g} displaced it" if price > 0 else "it made way for items with lower prices"
    return f"Without the run's exposure and spread, item {item!r} would be in this list: {cause}."


def _new_genres(genres_by_row: pd.Series) -> list[list[str]]:
    """Each row's genres that no row above it has."""
    seen: set[str] = set()
    new = []
    for genres in genres_by_row:
        new.append([genre for genre in genres if genre not in seen])
        seen.update(genres)
    return new


def _add_nearest_listed(candidates: pd.DataFrame, size: int, own_id: str) -> None:
    """For each row, the most similar of the first `size` that stands above it, if there is one to tell."""
    vectors = np.stack(candidates["vector"]).astype(np.float64)
    with np.errstate(invalid="ignore"):
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    similarities = np.nan_to_num(units @ units.T, nan=-np.inf)
    similarities[np.triu_indices(len(similarities))] = -np.inf
    similarities[:, size:] = -np.inf
    greatest = similarities.max(axis=1)
    has_nearest = np.isfinite(greatest)
    nearest = np.where(has_nearest, similarities.argmax(axis=1), -1)
    candidates["nearest_id"] = candidates[own_id].convert_dtypes().reindex(nearest).array
    candidates["nearest_title"] = candidates["title"].convert_dtypes().reindex(nearest).array
    candidates["similarity"] = np.where(has_nearest, greatest, np.nan)
