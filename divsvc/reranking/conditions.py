"""The evaluator of rules' expressions. DuckDB and Arrow are imported only once a rule has one."""

import numpy as np

from divsvc.methods.lookup import Evaluator, Lookup
from divsvc.methods.rules.expressions import Expression


class _InPrivateDatabase:
    def matches(self, condition: Expression, lookup: Lookup) -> np.ndarray:
        from divsvc.reranking import private_database

        return private_database.matches(condition, lookup)

    def amounts(self, amount: Expression, lookup: Lookup, is_chosen: np.ndarray) -> np.ndarray:
        from divsvc.reranking import private_database

        return private_database.amounts(amount, lookup, is_chosen)

    def close_value(self, condition: Expression, lookup: Lookup) -> str | None:
        from divsvc.reranking import private_database

        return private_database.close_value(condition, lookup)


IN_PRIVATE_DATABASE: Evaluator = _InPrivateDatabase()
