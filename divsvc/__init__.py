"""Short, varied lists from a recommender's scored pools, versioned in DuckDB."""

from importlib import import_module
from typing import TYPE_CHECKING

from divsvc.errors import (
    BusyError,
    DataError,
    DivsvcError,
    InfeasibleError,
    LimitError,
    NotFoundError,
    OptionError,
    StorageError,
)

__version__ = "0.3.0"

# Each name is imported on first use: the array functions need no database, and queries need no compiler.
_MODULES = {
    "open": "service.api",
    "connect": "service.api",
    "diversify": "arrays.one_pool",
    "diversify_batch": "arrays.many_pools",
    "diversify_frame": "frames.call",
    "register_method": "methods.registry",
    "assign_arms": "arms",
    "simulate": "ingest.simulate",
    "METHODS": "methods.registry",
    "Service": "service.api",
    "Request": "methods.request",
    "Picked": "arrays.one_pool",
    "PickedBatch": "arrays.many_pools",
    "LiveList": "service.serving.live",
    "Loaded": "service.data.loaded",
    "ReadResult": "service.data.loaded",
    "Upserted": "service.data.delta_results",
    "Appended": "service.data.delta_results",
    "Reading": "ingest.reading",
    "FeatureSet": "service.data.feature_set",
    "Pool": "service.data.pool",
    "Split": "service.evaluation.split",
    "Run": "service.runs.run",
    "Availability": "service.runs.availability",
    "Exported": "service.runs.export",
    "ExposureReport": "exposure.report",
    "Explanation": "service.runs.explanation",
    "Comparison": "service.evaluation.comparison",
    "Evaluation": "service.evaluation.evaluation",
    "Tuning": "service.tuning.tuning",
    "Forgotten": "service.housekeeping.forgetting",
    "Pruned": "service.housekeeping.pruning",
}

__all__ = [
    "METHODS",
    "Appended",
    "Availability",
    "BusyError",
    "Comparison",
    "DataError",
    "DivsvcError",
    "Evaluation",
    "Explanation",
    "Exported",
    "ExposureReport",
    "FeatureSet",
    "Forgotten",
    "InfeasibleError",
    "LimitError",
    "LiveList",
    "Loaded",
    "NotFoundError",
    "OptionError",
    "Picked",
    "PickedBatch",
    "Pool",
    "Pruned",
    "ReadResult",
    "Reading",
    "Request",
    "Run",
    "Service",
    "Split",
    "StorageError",
    "Tuning",
    "Upserted",
    "assign_arms",
    "connect",
    "diversify",
    "diversify_batch",
    "diversify_frame",
    "open",
    "register_method",
    "simulate",
]

if TYPE_CHECKING:
    from divsvc.arms import assign_arms
    from divsvc.arrays.many_pools import PickedBatch, diversify_batch
    from divsvc.arrays.one_pool import Picked, diversify
    from divsvc.exposure.report import ExposureReport
    from divsvc.frames.call import diversify_frame
    from divsvc.ingest.reading import Reading
    from divsvc.ingest.simulate import simulate
    from divsvc.methods.registry import METHODS, register_method
    from divsvc.methods.request import Request
    from divsvc.service.api import Service, connect, open
    from divsvc.service.data.delta_results import Appended, Upserted
    from divsvc.service.data.feature_set import FeatureSet
    from divsvc.service.data.loaded import Loaded, ReadResult
    from divsvc.service.data.pool import Pool
    from divsvc.service.evaluation.comparison import Comparison
    from divsvc.service.evaluation.evaluation import Evaluation
    from divsvc.service.evaluation.split import Split
    from divsvc.service.housekeeping.forgetting import Forgotten
    from divsvc.service.housekeeping.pruning import Pruned
    from divsvc.service.runs.availability import Availability
    from divsvc.service.runs.explanation import Explanation
    from divsvc.service.runs.export import Exported
    from divsvc.service.runs.run import Run
    from divsvc.service.serving.live import LiveList
    from divsvc.service.tuning.tuning import Tuning
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'divsvc' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"divsvc.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
