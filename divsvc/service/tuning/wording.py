"""A tuning's answer in sentences: what can't be trusted, the headline, and the notes."""

import numpy as np

from divsvc.checks import counted
from divsvc.methods.request import Request
from divsvc.metrics.registry import METRICS, title
from divsvc.report.findings import MetricChange, Rival, relative_change
from divsvc.service.tuning import budget
from divsvc.service.tuning.curve import Point
from divsvc.service.tuning.effects import Effects
from divsvc.service.tuning.question import Goal

FEWEST_USERS = 50


def caution(effects: Effects, goal: Goal) -> str | None:
    """What a reader must know before any figure."""
    sentences = [sentence for sentence in (_on_no_hits(effects), _on_few_users(effects, goal)) if sentence]
    return " ".join(sentences) or None


def _on_no_hits(effects: Effects) -> str | None:
    plain = effects.plain
    if not plain.test_values:
        return None
    for part, values in (("validation", plain.values["ndcg"]), ("test", plain.test_values["ndcg"])):
        if np.isnan(values).all():
            return f"None of these users has a held-out item in the {part} part, so accuracy can't be measured there."
        if not (values > 0).any():
            return (
                f"The plain lists' nDCG is 0 on the {part} part, so no loss of accuracy can be measured. That happens "
                "when the model saw the held-out ratings and leaves out what it has seen: train it on "
                'split.to_pandas("train") alone.'
            )
    return None


def _on_few_users(effects: Effects, goal: Goal) -> str | None:
    lists = effects.sweep.lists
    if effects.sweep.users is None:
        return "This pool has only one list, for everyone, so the setting is fitted to that one list."
    if lists == 1:
        return "There is only one list, of one user: too few to say what a setting does for others."
    if lists < FEWEST_USERS:
        return f"There are too few users, only {lists}, to say what a setting does for others."
    if not goal.loss_is_accuracy:
        return None
    with_hits = int((effects.plain.values[goal.loss] > 0).sum())
    if with_hits and 0 < goal.max_loss < budget.least_margin(with_hits):
        return (
            f"There are too few users to confirm a budget of {_percent(goal.max_loss)}: "
            f"a held-out item is in only {counted(with_hits, 'plain list')}."
        )
    return None


def recommendation(effects: Effects, goal: Goal) -> str:
    """The headline when a setting fits."""
    setting = _setting(effects.chosen.request)
    return f"For the best {title(goal.metric)} within a {_budget(goal)}, use {setting}: {_effects(effects, goal)}"


def _setting(request: Request) -> str:
    spread = f" and spread {request.spread:g}" if request.spread else ""
    return f"{request.method} at diversity {request.diversity:g}{spread}"


def refusal(cheapest: Effects, goal: Goal) -> str:
    """The headline when none does. `cheapest` is the setting that improves the metric for the least score."""
    if cheapest.chosen is cheapest.plain:
        return f"No setting tried improves {title(goal.metric)}, so keep the plain list: {_effects(cheapest, goal)}"
    request = cheapest.chosen.request
    return (
        f"No setting tried is shown to improve {title(goal.metric)} within a {_budget(goal)}: keep the plain list. "
        f"The cheapest that improves it is {_setting(request)}: "
        f"{_effects(cheapest, goal)}"
    )


def _effects(effects: Effects, goal: Goal) -> str:
    """The tuned metric, the budget's and, on a split, nDCG."""
    phrases = []
    for metric in dict.fromkeys([goal.metric, goal.loss, "ndcg"]):
        if metric in effects.plain.totals:
            phrases.append(f"{title(metric)} {effects.plain.figure(metric):.3f} to {effects.chosen.figure(metric):.3f}")
        elif change := effects.change(metric):
            phrases.append(_phrase(change, is_accuracy=METRICS[metric].needs == "truth"))
    return "; ".join(phrases)


def _phrase(change: MetricChange, is_accuracy: bool) -> str:
    figures = f"{title(change['metric'])} {change['plain']:.3f} to {change['chosen']:.3f}"
    if is_accuracy:
        return f"{figures} on the test part, a change of {relative_change(change)}"
    return figures if change["relative"] is None else f"{figures} ({change['relative']:+.1%})"


def notes_on_rivals(rivals: list[Rival], metric: str, is_per_user: bool) -> list[str]:
    if len(rivals) > 1 and not is_per_user:
        return [f"There is one value of {title(metric)} per setting, so the methods' order has no interval."]
    close = [str(rival["method"]) for rival in rivals if _spans_zero(rival["low"], rival["high"])]
    if close:
        return [f"The data can't tell {rivals[0]['method']} from {', '.join(close)} on {title(metric)}."]
    return []


def _spans_zero(low: object, high: object) -> bool:
    return isinstance(low, float) and isinstance(high, float) and low <= 0 <= high


def notes_on_budget(chosen: Point | None, effects: Effects, goal: Goal) -> list[str]:
    """How far the data supports a budget on accuracy."""
    if not goal.loss_is_accuracy:
        return []
    remedy = "A budget on the score (loss='score_kept') needs no held-out items, and has no such noise."
    if chosen is None:
        return [f"A setting fits only if the held-out items show that it does. {remedy}"]
    notes = []
    if chosen.loss_bound - chosen.expected_loss > goal.max_loss / 4:
        notes.append(
            f"Part of the budget is kept back for noise: the validation part puts the loss in {title(goal.loss)} at "
            f"{chosen.expected_loss:.1%}, and at most {chosen.loss_bound:.1%} with {budget.CONFIDENCE:.0%} "
            f"confidence. {remedy}"
        )
    change = effects.change(goal.loss)
    if change is None or change["relative"] is None or change["relative_low"] is None:
        return notes
    if -change["relative"] > goal.max_loss:
        notes.append(
            f"On the test part it loses {-change['relative']:.1%} of {title(goal.loss)}, which is over the budget."
        )
    elif -change["relative_low"] > goal.max_loss:
        notes.append(f"The test part is too small to confirm that the loss in {title(goal.loss)} is in budget.")
    return notes


def _budget(goal: Goal) -> str:
    return f"{_percent(goal.max_loss)} loss in {title(goal.loss)}"


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
