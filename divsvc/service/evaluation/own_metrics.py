"""A team's own metrics: functions of one list."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real

import numpy as np

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.metrics.registry import METRICS
from divsvc.service.evaluation.own_users import OwnUsers
from divsvc.values.id_index import IdIndex

TAKEN_NAMES = {*METRICS, "run", "run_id", "part", "lists", "segment", "user_id", "user_key", "list_key"}


class OwnMetric:
    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.name = name
        self._function = function
        self._takes_user = _takes_user(name, function)

    def measure(self, rows: np.ndarray, user_ids: np.ndarray | None, items: IdIndex, users: OwnUsers) -> np.ndarray:
        """A value for each list of catalogue rows. It is not asked about an empty list."""
        own_items = items.ids.astype(object) if items.keys is None else items.keys.to_numpy(zero_copy_only=False)
        owners: list[int | str | None] = [None] if user_ids is None else [*users.ids(user_ids)]
        values = np.full(len(rows), np.nan)
        for at, size in enumerate((rows >= 0).sum(axis=1).tolist()):
            if size:
                values[at] = self._value(own_items[rows[at, :size]].tolist(), owners[at])
        return values

    def _value(self, items: list[int | str], user: int | str | None) -> float:
        try:
            value = self._function(items, user) if self._takes_user else self._function(items)
        except Exception as error:
            raise OptionError(
                f"the metric {self.name!r} raised {error!r} on {_list_name(user)}. It is called with a Python list of "
                f"the item ids in rank order, here {checks.examples(items)}, and must return one number"
            ) from error
        if value is None:
            return math.nan
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if not isinstance(value, Real | Decimal | np.bool_) or math.isinf(value):
            raise OptionError(
                f"the metric {self.name!r} returned {value!r:.60} for {_list_name(user)}; it must return one finite "
                "number, or None where it is undefined"
            )
        return float(value)


def read_own_metrics(given: object) -> list[OwnMetric]:
    if given is None:
        return []
    if not isinstance(given, Mapping):
        raise OptionError(
            f"metrics must map names to functions, as in {{'margin': function}}, not be {given!r:.60}; "
            "the built-in metrics are always measured"
        )
    for name, function in given.items():
        if checks.label("a metric's name", name) in TAKEN_NAMES:
            raise OptionError(f"the name {name!r} is taken by a built-in metric or column; give your metric another")
        if not callable(function):
            raise OptionError(f"the metric {name!r} must be a function of a list's item ids, not {function!r:.60}")
    return [OwnMetric(name, function) for name, function in given.items()]


def _takes_user(name: str, function: Callable[..., object]) -> bool:
    """Whether it needs a second argument."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in, such as max
        return False
    for arguments in (["items"], ["items", "user"]):
        with suppress(TypeError):
            signature.bind(*arguments)
            return "user" in arguments
    raise OptionError(f"the metric {name!r} must take (items) or (items, user), and it takes {signature}")


def _list_name(user: int | str | None) -> str:
    return "the list for everyone" if user is None else f"the list of user {user!r}"
