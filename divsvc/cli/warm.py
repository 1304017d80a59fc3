"""Compiling every kernel ahead of its first use."""

import os
import time
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import divsvc
from divsvc.cli import output
from divsvc.errors import OptionError, StorageError
from divsvc.threads import cores

if TYPE_CHECKING:
    from divsvc.methods.kernel.jit import Kernel

Cpu = Literal["both", "this", "baseline"]


def warm(
    cpu: Annotated[Cpu, Option(help="Compile for this machine's CPU, for any CPU of the baseline, or both.")] = "both",
) -> None:
    """Compile every kernel now, on all cores, so that no later call waits."""
    from divsvc.methods.kernel.cache import cache_folders
    from divsvc.methods.kernel.processors import BASELINE, includes_baseline

    if cpu == "baseline" and not includes_baseline():
        raise OptionError(f"this CPU is older than the baseline, {BASELINE.name}; use --cpu this")
    settings: dict[str, dict[str, str]] = {}
    if cpu != "baseline":
        settings["this CPU"] = {}
    if cpu != "this" and includes_baseline():
        settings[f"any {BASELINE.name} CPU"] = {
            "NUMBA_CPU_NAME": BASELINE.name,
            "NUMBA_CPU_FEATURES": BASELINE.features,
        }
    names = list(_every_kernel())
    for processor, environment in settings.items():
        started = time.perf_counter()
        _store_all(names, environment)
        output.say(f"{len(names)} kernels are ready for {processor} ({time.perf_counter() - started:.0f} s).")
    output.say(f"They are in {' and '.join(str(folder) for folder in cache_folders() if folder.exists())}.")


def _store_all(names: list[str], environment: dict[str, str]) -> None:
    """In new processes, as numba compiles on one core, and for the processor that it was started with."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    workers = min(cores(), len(names))
    with ProcessPoolExecutor(workers, get_context("spawn"), _set_environment, (environment,)) as executor:
        try:
            list(executor.map(_store, names))
        finally:
            executor.shutdown(cancel_futures=True)


def _set_environment(environment: dict[str, str]) -> None:
    os.environ.update(environment)


def _store(name: str) -> None:
    from divsvc.methods.kernel.cache import cache_folders

    if not _every_kernel()[name].store():
        raise StorageError(
            f"the kernels can't be written to {cache_folders()[0]}; set NUMBA_CACHE_DIR to a writable folder with room"
        )


@cache
def _every_kernel() -> dict[str, "Kernel"]:
    """By name. The methods' come first, as they take the longest."""
    from divsvc.methods.kernel.jit import KERNELS
    from divsvc.methods.registry import METHODS, kernel_of, one_pool_kernel_of, register_method

    register_method("registered", lambda relevance, *_: relevance)  # all such methods share a kernel
    of_methods = [kernel_of(method) for method in METHODS]
    for method in METHODS:
        one_pool_kernel_of(method)  # which adds it to KERNELS
    del METHODS["registered"]
    package = Path(divsvc.__file__).parent
    for file in sorted(package.rglob("*.py")):
        if b"\nfrom divsvc.methods.kernel.jit import" in file.read_bytes():
            import_module(".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"))
    return {kernel.name: kernel for kernel in (*of_methods, *KERNELS)}
