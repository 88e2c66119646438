"""The bounded store of safety events."""

from collections import deque

from servocell.contract.wire.teleop import SafetyEvent


class SafetyEvents:
    """The newest are kept. A run of like events is one entry, so it pushes no other out."""

    def __init__(self, capacity: int) -> None:
        self.kept: deque[SafetyEvent] = deque(maxlen=capacity)
        self.dropped = 0

    def add(self, kind: str, now_ns: int, epoch: int, detail: str = "") -> None:
        last = self.kept[-1] if self.kept else None
        if last and (last.kind, last.epoch, last.detail) == (kind, epoch, detail):
            last.count += 1
            last.latest_ns = now_ns
            return
        self.dropped += len(self.kept) == self.kept.maxlen
        self.kept.append(SafetyEvent(kind, detail, epoch, 1, now_ns, now_ns))
