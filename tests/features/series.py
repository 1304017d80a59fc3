"""Counting the lists that hold two films of one series. The labels are for measuring only."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

COLLECTIONS = os.environ.get("DIVSVC_FILM_COLLECTIONS")


def series_of(item_ids):
    """A number for each film, which only the films of one series share."""
    collections = pd.read_csv(Path(COLLECTIONS) / "collections.csv", index_col="movieId")["collection"]
    films = pd.Series(item_ids)
    return films.map(collections).fillna(-films).to_numpy()


def lists_with_sequels(series, items, picks):
    listed = np.sort(series[np.take_along_axis(items, picks, axis=1)], axis=1)
    return int((listed[:, 1:] == listed[:, :-1]).any(axis=1).sum())


def score_lost(relevance, picks):
    """The mean over the lists. Each pool's relevance is in falling order."""
    k = picks.shape[1]
    discounts = 1 / np.log2(np.arange(k) + 2)
    return 1 - np.mean(np.take_along_axis(relevance, picks, axis=1) @ discounts / (relevance[:, :k] @ discounts))


def diversity_at_loss(pick, relevance, loss=0.02):
    """The largest diversity at which `pick` loses no more than this, by bisection."""
    low = 0.0
    high = 1.0
    for _ in range(12):
        middle = (low + high) / 2
        if score_lost(relevance, pick(middle)) <= loss:
            low = middle
        else:
            high = middle
    return low
