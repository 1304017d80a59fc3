"""Accuracy by its definition, in plain Python."""

import numpy as np

from tests.support import lists


def compute_ndcg(listed_rows, held_out_rows):
    """Each user's nDCG on the test part, for full lists, with validation items as neither hits nor misses."""
    listed = lists(listed_rows)
    validation = lists(held_out_rows[held_out_rows["part"] == "validation"])
    values = []
    for user, relevant in lists(held_out_rows[held_out_rows["part"] == "test"]).items():
        if user in listed:
            items = [item for item in listed[user] if item in relevant or item not in validation.get(user, ())]
            discounts = 1 / np.log2(np.arange(len(items)) + 2)
            values.append(np.isin(items, relevant) @ discounts / discounts[: len(relevant)].sum())
    return np.array(values)
