import socket

import pytest

from servocell.ipc.ownership import SocketTaken, owned_socket

either_kind = pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])


def claim(path, kind=socket.SOCK_STREAM):
    with owned_socket(path, kind):
        return path.stat().st_mode & 0o777


@either_kind
def test_a_live_owner_keeps_its_socket_and_leaves_nothing_behind(kind, tmp_path):
    with owned_socket(tmp_path / "s", kind):
        with pytest.raises(SocketTaken):
            claim(tmp_path / "s", kind)
        assert {path.name for path in tmp_path.iterdir()} == {"s", "s.lock"}
    assert not list(tmp_path.iterdir())


@either_kind
def test_a_socket_without_a_lock_is_taken_over_only_once_it_is_dead(kind, tmp_path):
    with socket.socket(socket.AF_UNIX, kind) as other:
        other.bind(str(tmp_path / "s"))
        if kind == socket.SOCK_STREAM:
            other.listen()
        with pytest.raises(SocketTaken):
            claim(tmp_path / "s", kind)
    assert claim(tmp_path / "s", kind) == 0o660


def test_a_file_that_is_no_socket_is_left_alone(tmp_path):
    (tmp_path / "s").write_text("mine")
    with pytest.raises(OSError, match="socket ownership cannot be verified"):
        claim(tmp_path / "s")
    assert (tmp_path / "s").read_text() == "mine"


@pytest.mark.parametrize("flaw", ["symlink", "hard link", "writable"])
def test_a_lock_that_is_not_plainly_ours_is_refused(flaw, tmp_path):
    lock, other = tmp_path / "s.lock", tmp_path / "other"
    other.touch(0o600)
    if flaw == "symlink":
        lock.symlink_to(other)
    elif flaw == "hard link":
        lock.hardlink_to(other)
    else:
        lock.touch()
        lock.chmod(0o666)
    with pytest.raises(OSError, match="socket lock ownership cannot be verified"):
        claim(tmp_path / "s")


def test_too_long_a_path_is_named(tmp_path):
    with pytest.raises(OSError, match="longer than 107"):
        claim(tmp_path / ("s" * 107))
