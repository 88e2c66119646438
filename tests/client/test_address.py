import os
import tempfile

import pytest

import servocell
from servocell.client import address


@pytest.fixture(autouse=True)
def private_places(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(address, "INSTALLED_SOCKET", tmp_path / "installed.sock")


def test_the_default_is_in_the_runtime_folder_and_only_made_on_request(tmp_path):
    assert address.default_socket() == tmp_path / "servocell/control.sock"
    assert not (tmp_path / "servocell").exists()
    assert address.default_socket(create=True).parent.stat().st_mode & 0o777 == 0o700


def test_without_a_runtime_folder_each_user_has_a_temporary_one(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    assert address.default_socket() == tmp_path / f"servocell-{os.getuid()}/control.sock"


@pytest.mark.parametrize("flaw", ["writable", "link", "foreign"])
def test_a_folder_that_others_control_is_refused(tmp_path, monkeypatch, flaw):
    folder = tmp_path / "servocell"
    if flaw == "link":
        folder.symlink_to(tmp_path)
    else:
        folder.mkdir()
        folder.chmod(0o777 if flaw == "writable" else 0o700)
    if flaw == "foreign":
        monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    with pytest.raises(servocell.TransportError, match="only you can write"):
        address.default_socket(create=True)


def test_the_installed_cell_is_used_only_where_the_user_has_none():
    own = address.default_socket(create=True)
    assert address.find_socket() == own
    address.INSTALLED_SOCKET.touch()
    assert address.find_socket() == address.INSTALLED_SOCKET
    own.touch()
    assert address.find_socket() == own


def test_with_no_cell_the_error_says_how_to_start_one():
    with pytest.raises(servocell.TransportError, match=r"No cell answers at .* `rtctl up`"):
        servocell.connect().status()


def test_an_empty_address_does_not_mean_the_default():
    with pytest.raises(ValueError, match="path of a control socket"):
        servocell.connect("")
