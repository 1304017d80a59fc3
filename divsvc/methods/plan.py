"""Running a method's kernel on a batch."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from divsvc.methods.batch import CANDIDATES_PER_TASK, Batch
from divsvc.methods.catalogue import Catalogue
from divsvc.methods.kernel.jit import Kernel
from divsvc.methods.registry import Method
from divsvc.methods.rules.encoding import RuleTables
from divsvc.threads import in_parts

NO_CALLBACK = 0
NO_ADJUSTMENT = np.empty(0)


@dataclass(frozen=True)
class Lists:
    """What became of each pool of a batch."""

    outcomes: np.ndarray  # as in `kernel.loop`
    sizes: np.ndarray
    positions: np.ndarray  # lists x width: places in each pool, then -1
    gaps: dict[int, float] = field(default_factory=dict)  # by list, where the solver stopped short of a proof

    @classmethod
    def empty(cls, count: int, width: int) -> "Lists":
        return cls(np.empty(count, np.int64), np.empty(count, np.int64), np.empty((count, width), np.int64))

    @property
    def width(self) -> int:
        return self.positions.shape[1]

    def update(self, numbers: np.ndarray, others: "Lists") -> None:
        """Put other lists in the place of those with these numbers."""
        self.outcomes[numbers] = others.outcomes
        self.sizes[numbers] = others.sizes
        self.positions[numbers] = others.positions
        self.gaps.update({int(numbers[number]): gap for number, gap in others.gaps.items()})


@dataclass(frozen=True)
class Plan:
    """A request as a kernel takes it. The repair and the relaxing of rules make variants of it with `replace`."""

    name: str
    method: Method
    kernel: Kernel[bool]
    tables: RuleTables
    k: int
    diversity: float
    scale: float
    ties_by_row: bool = False
    window: int = 0
    focus: float = 0.0
    adjustment: np.ndarray = field(default_factory=lambda: NO_ADJUSTMENT)  # by catalogue row: added to relevance

    def by_score(self) -> "Plan":
        """The plan for the plain list under the same rules."""
        return replace(self, diversity=0.0)

    def run(self, batch: Batch, catalogue: Catalogue, width: int, threads: int | None) -> Lists:
        """The kernel alone, on all cores, for lists of up to `width` items."""
        lists = Lists.empty(batch.lists, width)

        def run_part(first: int, end: int) -> None:
            part = slice(first, end)
            self.fill(batch.part(first, end), catalogue, lists.outcomes[part], lists.sizes[part], lists.positions[part])

        tasks = len(batch.rows) * max(width // 10, 1) // CANDIDATES_PER_TASK
        in_parts(run_part, batch.lists, tasks, 1 if self.method.gain else threads)  # a gain holds the GIL
        return lists

    def fill(
        self,
        batch: Batch,
        catalogue: Catalogue,
        outcomes: np.ndarray,
        sizes: np.ndarray,
        positions: np.ndarray,
        callback: int = NO_CALLBACK,
    ) -> bool:
        """One call of the kernel, which fills the arrays of `Lists`. Returns whether every list is done."""
        if self.method.gain is not None and callback == NO_CALLBACK:
            from divsvc.methods.gains import GainCaller

            with GainCaller(self.name, self.method.gain, catalogue.units, self.diversity) as address:
                return self.fill(batch, catalogue, outcomes, sizes, positions, address)
        return self.kernel.run(
            batch.offsets,
            batch.scores,
            batch.rows,
            batch.skip,
            batch.shares,
            batch.recent,
            batch.shown_spans,
            batch.shown,
            catalogue.units,
            catalogue.known,
            catalogue.bits,
            *self._settings,
            callback,
            outcomes,
            sizes,
            positions,
        )

    @cached_property
    def _settings(self) -> tuple[object, ...]:
        return (
            self.tables.starts,
            self.tables.groups,
            self.tables.bounds,
            self.tables.pins,
            self.tables.floor,
            self.tables.max_similarity,
            self.adjustment,
            self.diversity,
            self.scale,
            self.ties_by_row,
            self.window,
            self.focus,
        )
