"""The processors that kernels are compiled for: this machine's, and a baseline that most machines include."""

import platform
from functools import cache
from typing import NamedTuple


class Processor(NamedTuple):
    """As LLVM describes one."""

    name: str
    features: str  # beyond those that the name implies


# Each baseline has a fused multiply-add, so it rounds as every later processor does, and makes the same lists.
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_X86_FEATURES = ("avx", "avx2", "bmi", "bmi2", "cx16", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sse4.2", "xsave")
BASELINE = Processor("x86-64-v3" if _IS_X86 else "generic", "")


@cache
def includes_baseline() -> bool:
    """Whether this machine can run code that was compiled for the baseline."""
    from numba.core.codegen import get_host_cpu_features

    features = get_host_cpu_features().split(",")
    return not _IS_X86 or all(f"+{feature}" in features for feature in _X86_FEATURES)
