"""How code gets compiled: on first use, for one signature, and cached on disk."""

import gc
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Annotated

import numpy as np
from llvmlite.binding import ffi
from numba import njit, types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.extending import overload, register_jitable

from divsvc.methods.kernel.cache import KernelCache, is_writable, source_digest
from divsvc.methods.kernel.compiler import KernelCompiler, PieceCompiler
from divsvc.methods.kernel.locks import COMPILE_LOCK, register_locks

KERNELS: list["Kernel"] = []  # every one that has been defined so far

_PIECE = {"pipeline_class": PieceCompiler, "no_cfunc_wrapper": True}

# Threads take these without COMPILE_LOCK too: to compile other libraries' code, and to finalize LLVM's objects.
register_locks(global_compiler_lock._lock, ffi.lib._lock._lock)


def inline[Function: Callable[..., object]](function: Function) -> Function:
    """Mark a piece of a kernel. It can't allocate, which spares it all reference counting."""
    return register_jitable(**_PIECE, _nrt=False, forceinline=True, error_model="numpy")(function)


def routine[Function: Callable[..., object]](function: Function) -> Function:
    """Like `inline`, for a piece that is too large to copy into each caller."""
    return register_jitable(**_PIECE, _nrt=False, error_model="numpy")(function)


def slicing[Function: Callable[..., object]](function: Function) -> Function:
    """Like `inline`, for a piece that returns part of an array: numba must paste it into its caller."""
    return register_jitable(**_PIECE, _nrt=True, inline="always")(function)


def allocating[Function: Callable[..., object]](function: Function) -> Function:
    """Mark a piece of a kernel that makes arrays."""
    return register_jitable(**_PIECE, _nrt=True, error_model="numpy")(function)


def left_out_for[Function: Callable[..., object]](
    kind: type, is_inline: bool = False
) -> Callable[[Function], Function]:
    """Mark a piece that just returns True if an argument is this kind of named tuple. It is then never compiled."""

    def mark(function: Function) -> Function:
        def piece_for(*argument_types: types.Type) -> Callable[..., object]:
            is_left_out = any(getattr(one, "instance_class", None) is kind for one in argument_types)
            return _always_true if is_left_out else function

        options = _PIECE | {"_nrt": False, "forceinline": is_inline, "error_model": "numpy"}
        overload(function, jit_options=options, strict=False)(piece_for)
        return function

    return mark


def _always_true(*arguments: object) -> bool:
    return True


def reads(dtype: str, dimensions: int = 1) -> types.Array:
    """The type of a contiguous array that a kernel only reads. Writable arrays pass as it too."""
    return types.Array(getattr(types, dtype), dimensions, "C", readonly=True)


def writes(dtype: str, dimensions: int = 1) -> types.Array:
    """The type of a contiguous array that a kernel fills."""
    return types.Array(getattr(types, dtype), dimensions, "C")


# Annotations for a kernel's arguments, from which it takes its signature.
Int = Annotated[int, types.int64]
Float = Annotated[float, types.float64]
Flag = Annotated[bool, types.boolean]
Ints = Annotated[np.ndarray, reads("int64")]
Floats = Annotated[np.ndarray, reads("float64")]
Flags = Annotated[np.ndarray, reads("boolean")]
IntTable = Annotated[np.ndarray, reads("int64", 2)]
FloatTable = Annotated[np.ndarray, reads("float64", 2)]
Float32Table = Annotated[np.ndarray, reads("float32", 2)]
OutInts = Annotated[np.ndarray, writes("int64")]
OutFlags = Annotated[np.ndarray, writes("boolean")]
OutIntTable = Annotated[np.ndarray, writes("int64", 2)]


class Kernel[Result]:
    """A function that Python calls through `run`. Compiled, it releases the GIL.

    Without a `signature`, its arguments' annotations give their types. `uses` is a module whose code it runs
    without its own file importing that module.
    """

    def __init__(
        self, name: str, function: Callable[..., Result], *signature: types.Type, uses: ModuleType | None = None
    ) -> None:
        self.name = name
        self.run: Callable[..., Result] = self._first_run
        self._function = function
        self._signature = signature or _annotated_types(function)
        self._sources = [Path(inspect.getfile(code)) for code in (function, uses) if code is not None]
        KERNELS.append(self)

    def store(self) -> bool:
        """Put the kernel in the cache, for the very processor that numba is set to. False if it can't be written."""
        with COMPILE_LOCK:
            cache = self._cache(accepts_baseline=False)
            self._compile(self._dispatcher(cache))
        return cache.is_kept

    def _first_run(self, *arguments: object) -> Result:
        with COMPILE_LOCK:
            if self.run == self._first_run:
                cache = self._cache(accepts_baseline=True)
                dispatcher = self._dispatcher(cache)
                with event.install_listener("numba:compile", _Notice(dispatcher, self.name, cache)):
                    self._compile(dispatcher)
                self.run = dispatcher
        return self.run(*arguments)

    def _cache(self, accepts_baseline: bool) -> KernelCache:
        return KernelCache(f"{self.name.replace(' ', '_')}_{source_digest(self._sources)}", accepts_baseline)

    def _dispatcher(self, cache: KernelCache) -> Dispatcher:
        self._function.__qualname__ = cache.name  # it names the machine code, which no other kernel's may share
        compiled = njit(nogil=True, error_model="numpy", pipeline_class=KernelCompiler, no_cfunc_wrapper=True)
        dispatcher = compiled(self._function)
        dispatcher._cache = cache
        return dispatcher

    def _compile(self, dispatcher: Dispatcher) -> None:
        # The compiler makes millions of lasting objects, and searching them for garbage takes a tenth of its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            dispatcher.compile(self._signature)
        finally:
            if was_collecting:
                gc.enable()
        dispatcher.disable_compile()


def kernel[Result](name: str, *signature: types.Type) -> Callable[[Callable[..., Result]], Kernel[Result]]:
    """Make a function a `Kernel`."""
    return lambda function: Kernel(name, function, *signature)


def with_globals[Result](function: Callable[..., Result], **names: object) -> Callable[..., Result]:
    """A copy of a function that sees these further names.

    It is no closure, as numba would put one's pickled bytes in the cache's key, and those differ between starts.
    """
    copy = FunctionType(function.__code__, function.__globals__ | names)
    copy.__annotations__ = function.__annotations__
    return copy


def _annotated_types(function: Callable[..., object]) -> tuple[types.Type, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(parameter.annotation.__metadata__[0] for parameter in parameters)


class _Notice(event.Listener):
    """Explains the wait. numba calls it only when the cache has no answer."""

    def __init__(self, dispatcher: Dispatcher, name: str, cache: KernelCache) -> None:
        self.dispatcher = dispatcher
        self.name = name
        self.cache = cache

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is self.dispatcher:
            can_keep = is_writable(self.cache.folders[-1])
            remark = "once per install" if can_keep else "set NUMBA_CACHE_DIR to a writable folder to keep it"
            print(f"divsvc: compiling the {self.name} kernel ({remark})", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass
