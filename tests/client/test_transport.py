"""The client against a server that follows a script, for what a sound cell never does."""

import socket
import threading

import pytest

import servocell

FENCE = servocell.Fence("ab" * 32, 1)
ARMED = b'{"schema":"s","operation":"arm","sequence":5}'


def http(body, status=200, headers=""):
    return f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


@pytest.fixture
def scripted(tmp_path):
    """Each answer goes to a new connection, which is then closed."""
    listener = socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX)
    cell = servocell.connect(tmp_path / "s")
    threads = []

    def answer(data):
        def serve():
            with listener.accept()[0] as link:
                link.recv(4096)
                link.sendall(data)

        for thread in threads:
            thread.join()
        threads.append(threading.Thread(target=serve, daemon=True))
        threads[-1].start()
        return cell.api

    with listener, cell:
        yield answer


def test_a_connection_that_the_server_closed_is_not_reused(scripted):
    assert [scripted(http(ARMED)).arm(FENCE).sequence for _ in range(2)] == [5, 5]


@pytest.mark.parametrize("answer", [b"", http(ARMED)[:-3], b"SSH-2.0\r\n", http(b"<html>", 502)])
def test_a_command_with_no_sound_reply_is_uncertain(scripted, answer):
    with pytest.raises(servocell.TransportError) as failure:
        scripted(answer).arm(FENCE)
    assert failure.value.uncertain


def test_a_refusal_during_an_upload_is_read(scripted):
    api = scripted(http(b'{"schema":"s","operation":"p","error":"busy"}', 409))
    with pytest.raises(servocell.Refused) as refusal:
        api.prepare_program(FENCE, bytes(8_000_000))
    assert refusal.value.reason == "busy"


def test_a_refusal_has_its_label_and_the_cells_explanation(scripted):
    body = b'{"schema":"s","operation":"p","error":"native_limit_exceeded: axis=J1"}'
    with pytest.raises(servocell.Refused) as refusal:
        scripted(http(body, 409, "Servocell-Explanation: J1: 9 rad/s%C2%B2\r\n")).arm(FENCE)
    assert str(refusal.value) == "J1: 9 rad/s² [native_limit_exceeded]"


def test_a_resource_that_does_not_match_its_digest_is_refused(scripted):
    with pytest.raises(servocell.TransportError, match="arrived with the digest"):
        scripted(http(b"<robot/>")).resource("0" * 64)


def test_a_server_that_never_answers_times_out(tmp_path):
    with (
        socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX),
        pytest.raises(servocell.TransportError, match=r"no answer in 0\.05 s") as failure,
    ):
        servocell.connect(tmp_path / "s", timeout=0.05).status()
    assert not failure.value.uncertain


def test_text_cannot_break_out_of_a_header(tmp_path):
    api = servocell.connect(tmp_path / "s").api
    with pytest.raises(ValueError, match="printable ASCII"):
        api.prepare_program(servocell.Fence("a\r\nX: y", 1), b"")
