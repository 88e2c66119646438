"""A `map` that uses two processors. Only for the worker: a process with threads must not fork."""

import os
import pickle
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from io import BufferedRWPair
from typing import Any

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_PROCESSES = 2
_BUFFER_BYTES = 1 << 20


def forked_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Results come in order, and what `function` raises is raised here.

    Each process holds one item at most, which bounds memory and rules out a deadlock.
    """
    with ExitStack() as stack:
        idle = [_fork(function, stack) for _ in range(_PROCESSES)]
        busy: deque[BufferedRWPair] = deque()
        for item in items:
            if idle:
                busy.append(_send(idle.pop(), item))
            else:
                result = _receive(busy[0])
                busy.append(_send(busy.popleft(), item))
                yield result
        yield from map(_receive, busy)


def _fork(function: Callable[[Any], Any], stack: ExitStack) -> BufferedRWPair:
    """The process ends when its channel closes, be it through `stack` or because we die."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        for end in ours, theirs:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        if os.fork():
            return stack.enter_context(ours.makefile("rwb"))
        try:
            # Were it to keep our other descriptors, nobody would notice that we had died.
            os.closerange(3, theirs.fileno())
            os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
            _serve(function, theirs.makefile("rwb"))
        finally:
            os._exit(0)


def _serve(function: Callable[[Any], Any], channel: BufferedRWPair) -> None:
    while True:
        item = pickle.load(channel)
        try:
            result = function(item)
        except Exception as error:
            result = error
        _send(channel, result)


def _send(channel: BufferedRWPair, value: object) -> BufferedRWPair:
    pickle.dump(value, channel, pickle.HIGHEST_PROTOCOL)
    channel.flush()
    return channel


def _receive(channel: BufferedRWPair) -> Any:
    if isinstance(result := pickle.load(channel), Exception):
        raise result
    return result
