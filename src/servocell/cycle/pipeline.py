"""Halves the time of a cold compile. It leans on Numba's internals, hence the version range.

Numba optimises every function together with all that it calls and makes machine code of the lot,
so a deep call tree is compiled many times over. Only the entry's code is ever run.
"""

from typing import Any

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


class LinkOnly(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _Fragment(self.state.targetctx.codegen(), "fragment")
        return super().define_pipelines()
