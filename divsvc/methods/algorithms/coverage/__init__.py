"""Genre coverage: the k items that maximise (1 - d) (sum of r) + d (distinct genres), proven.

A depth-first search forces a candidate in, then bans it. At each node the forced items are filled up by
score, and the search goes on only while bounds say that a missing genre could pay for itself. Counting
rules, pins, the floor, the limit on similarity, and what placed counts imply for the whole list are part of the
search. A set that those counts can't order, or a search that passes the work limit, is left to the solver.
"""

from divsvc.methods.algorithms.coverage.search import genre_prize, select
from divsvc.methods.algorithms.coverage.state import workspace

__all__ = ["genre_prize", "select", "workspace"]
