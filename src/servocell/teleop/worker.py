"""The receive worker. Its owner gives it a turn whenever a path is readable."""

from collections import deque
from collections.abc import Callable, Sequence

from servocell.teleop.paths import Path, Slot
from servocell.teleop.profile import Profile


class Worker:
    """`handle` borrows a slot for the length of its call. If it raises, the worker stops.

    `on_stop` is called once, with the fault if there was one.
    """

    def __init__(
        self,
        profile: Profile,
        network: Sequence[Path],
        memory: Path | None,
        handle: Callable[[Path, Slot], None],
        on_stop: Callable[[Exception | None], None],
    ) -> None:
        self.running = True
        self.slots = [Slot() for _ in range(profile.receiving)]
        self._network = deque(network)
        self._memory = memory
        self._handle = handle
        self._on_stop = on_stop

    @property
    def pending(self) -> int:
        return sum(slot.pending for slot in self.slots)

    def turn(self) -> None:
        """One bounded batch from the network, and then one look at shared memory."""
        try:
            batch = self._fill() if self.running else []
            for path, slot in zip(batch, self.slots, strict=False):
                self._serve(path, slot)
            if self.running and self._memory and self._memory.poll(self.slots[0]):
                self._serve(self._memory, self.slots[0])
        except Exception as fault:
            self.stop(fault)
        finally:
            if not self.running:
                for slot in self.slots:
                    slot.clear()

    def stop(self, fault: Exception | None = None) -> None:
        """The one way to end, from a handler or from outside."""
        if self.running:
            self.running = False
            self._on_stop(fault)

    def _fill(self) -> list[Path]:
        """The paths take turns, within a batch and in going first, so none crowds out another."""
        self._network.rotate()
        waiting = self._network.copy()
        batch: list[Path] = []
        while waiting and len(batch) < len(self.slots):
            path = waiting.popleft()
            if path.poll(self.slots[len(batch)]):
                batch.append(path)
                waiting.append(path)
        return batch

    def _serve(self, path: Path, slot: Slot) -> None:
        if self.running:
            self._handle(path, slot)
            slot.clear()
