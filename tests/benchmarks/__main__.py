"""Print each timing beside its target. Arguments choose parts: python -m tests.benchmarks arrays"""

import sys
import warnings

from tests.benchmarks import (
    cluster,
    daily,
    deltas,
    exposure,
    harness,
    kernels,
    merchandising,
    operations,
    postgres,
    quality,
    selection,
    serving,
)

PARTS = {
    part.__name__: part
    for part in (
        kernels.arrays,
        kernels.shapes,
        kernels.first_call,
        quality.quality,
        operations.loading,
        operations.large,
        operations.small,
        merchandising.merchandising,
        exposure.exposure,
        daily.daily,
        deltas.deltas,
        selection.selection,
        serving.serving,
        postgres.postgres,
        cluster.spark,
    )
}

warnings.filterwarnings("ignore", module="pyversity")  # its DPP overflows once k passes the dimension
harness.FOLDER.mkdir(parents=True, exist_ok=True)
if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"unknown parts {sorted(unknown)}; choose from {list(PARTS)}")
print(harness.HEADER)
for name in sys.argv[1:] or PARTS:
    for row in PARTS[name]():
        print(row, flush=True)
