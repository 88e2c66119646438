import importlib
import json
import re
from pathlib import Path

from servocell.contract.published import OPENAPI_FILE
from servocell.contract.reasons import Reason
from servocell.control import reference
from servocell.control.operations import OPERATIONS


def module_name(path):
    return ".".join(path.relative_to(Path(__file__).parents[2]).with_suffix("").parts)


def test_the_committed_documents_are_current():
    stale = [path for path, text in reference.documents().items() if path.read_bytes() != text]
    assert not stale, "run `python -m servocell.control.reference`"


def test_the_openapi_document_has_every_operation_and_no_dangling_reference():
    text = OPENAPI_FILE.read_text()
    document = json.loads(text)
    for kind, name in re.findall(r'"#/components/(\w+)/([^"]+)"', text):
        assert name in document["components"][kind]
    for operation in OPERATIONS:
        assert (operation.name in document["components"]["schemas"]) == bool(operation.command)
        for method, path in map(str.split, operation.routes):
            assert method.lower() in document["paths"][path]


def test_every_reason_is_either_provoked_or_listed_as_unreachable():
    provoked = {
        reason
        for path in Path(__file__).parent.rglob("test_*.py")
        for test in vars(importlib.import_module(module_name(path))).values()
        for reason in getattr(test, "provokes", ())
    }
    listed = {reason for reasons in reference.UNREACHABLE.values() for reason in reasons}
    assert set(Reason) - provoked == listed
