"""Compiling a kernel as one unit.

Left alone, numba links each piece, optimises it and makes machine code of it, and does all three again in every caller,
up to the kernel. Only the kernel's code ever runs. So here the pieces are just tidied, and the rest is done once.
"""

from collections.abc import Callable

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult


class _PieceLibrary(JITCodeLibrary):
    """A piece's code. It is only ever linked into kernels, so it needs no machine code and has no address."""

    def __init__(self, codegen: object, name: str) -> None:
        super().__init__(codegen, name)
        self.needs: dict[JITCodeLibrary, None] = {}  # all that it calls, however indirectly, in a fixed order

    def add_linking_library(self, library: JITCodeLibrary) -> None:
        self.needs |= _with_needs(library)

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """Only shrink the code, as it may be inlined in many places."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(self._codegen._tm, llvm.create_pipeline_tuning_options()))

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> object:
        return _NoMachineCode() if self._finalized else self._codegen


class _NoMachineCode:
    def set_env(self, name: str, environment: object) -> None:
        """numba would write to a variable of the machine code here."""


def _with_needs(library: JITCodeLibrary) -> dict[JITCodeLibrary, None]:
    return {library: None} | (library.needs if isinstance(library, _PieceLibrary) else {})


class _KernelLibrary(JITCodeLibrary):
    def add_linking_library(self, library: JITCodeLibrary) -> None:
        for needed in _with_needs(library):
            super().add_linking_library(needed)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # Nothing else calls this copy of a piece, so it can go once it is inlined. numba looks for NRT_ by name.
            if function.linkage == llvm.Linkage.linkonce_odr and not function.name.startswith("NRT_"):
                function.linkage = llvm.Linkage.internal
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()  # numba's own, which drops needless reference counting
        passes.run(self._final_module, builder)


class PieceCompiler(Compiler):
    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        self.state.library = _PieceLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class KernelCompiler(Compiler):
    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
