"""Compiling an entry as one whole. This leans on Numba's internals, hence its version range.

Numba optimises every function together with all that it calls and makes machine code of the lot,
so a deep call tree is compiled many times over. Only the entry's code is ever run. Optimising just
that halves the time of a cold compile, and lets LLVM drop the calls within it.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core import codegen, compiler, types

# Numba spells out each type for debug lines that it then drops, and our records are huge.
types.Record.__repr__ = lambda record: f"Record({', '.join(list(record.fields)[:3])}, ...)"


class _NeverRun:
    def set_env(self, name: str, environment: object) -> None:
        pass


class _Fragment(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is only linked into its callers."""

    codegen = _NeverRun()

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Whole(codegen.JITCodeLibrary):  # type: ignore[misc]
    """An entry and its fragments, which nothing else calls."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class FragmentCompiler(compiler.Compiler):  # type: ignore[misc]
    library = _Fragment

    def define_pipelines(self) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), "servocell")
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class EntryCompiler(FragmentCompiler):
    library = _Whole
