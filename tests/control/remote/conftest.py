import shutil

import pytest

from servocell import pki


@pytest.fixture(scope="session")
def issued(tmp_path_factory):
    folder = pki.init(tmp_path_factory.mktemp("pki") / "cell-a", "cell-a", "IP:127.0.0.1")
    for principal in "pendant", "planner":
        pki.issue_client(folder.path, principal)
    return folder


@pytest.fixture
def folder(issued, tmp_path):
    """A PKI folder with the clients `pendant` and `planner`, for a test to change."""
    return pki.Folder(shutil.copytree(issued.path, tmp_path / "pki"))
