"""The cache can never run stale code."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from servocell.cycle import jit

PROBE = """
from servocell.cycle.cia402 import is_faulted
from servocell.cycle.jit import entry

@entry
def probe(state):
    return is_faulted(state)

print(probe(7))
"""


@pytest.fixture
def install(tmp_path):
    shutil.copytree(jit.PACKAGE, tmp_path / "servocell", ignore=shutil.ignore_patterns("*.pyc"))
    (tmp_path / "probe.py").write_text(PROBE)

    def run(**settings):
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)}
        env |= {"NUMBA_DISABLE_JIT": "0", "NUMBA_DEBUG_CACHE": "1"} | settings
        command = [sys.executable, "-B", str(tmp_path / "probe.py")]
        output = subprocess.check_output(command, env=env, text=True)
        return output.split()[-1], "data loaded" in output

    return run


def test_an_edit_to_a_constant_in_another_file_is_compiled_afresh(install, tmp_path):
    assert install() == ("True", False)
    assert install() == ("True", True)
    codes = tmp_path / "servocell/contract/codes.py"
    before = codes.stat()
    codes.write_text(codes.read_text().replace("REACTION_ACTIVE = 7", "REACTION_ACTIVE = 9"))
    os.utime(codes, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert install() == ("False", False)
    assert not list((tmp_path / "servocell").rglob("*.nb[ic]"))


def test_a_cache_that_others_can_write_is_passed_over(install, tmp_path):
    shared = tmp_path / "cache/servocell"
    shared.mkdir(parents=True)
    shared.chmod(0o777)
    assert install() == ("True", False)
    assert not list(shared.iterdir())
    assert list((tmp_path / f"servocell-{os.getuid()}").rglob("*.nbc"))


def test_the_cache_key_covers_all_compiled_code_and_all_that_it_imports():
    hashed = set(jit.source_files())
    # Set-up code that shares a file with compiled code reads these; compiled code does not.
    only_for_set_up = {jit.PACKAGE / "config/compiled.py"}
    for path in jit.PACKAGE.rglob("*.py"):
        text = path.read_text()
        if re.search(r"^@(compiled|entry)\b", text, re.M):
            assert path in hashed
        if path in hashed:
            for module, names in re.findall(r"^from servocell\.(\S+) import (.*)", text, re.M):
                source = jit.PACKAGE / module.replace(".", "/")
                parts = (
                    [source / name for name in names.split(", ")] if source.is_dir() else [source]
                )
                assert {part.with_suffix(".py") for part in parts} <= hashed | only_for_set_up, path


def test_compiled_code_cannot_allocate(install, tmp_path):
    allocating = PROBE.replace("is_faulted(state)", "len([0] * state)")
    (tmp_path / "probe.py").write_text(allocating)
    with pytest.raises(subprocess.CalledProcessError):
        install()
