"""From a path's address to the path. Each raises ValueError or OSError if it cannot."""

from servocell.teleop.paths import DDS_SCHEME, MEMORY_SCHEME, Path
from servocell.teleop.paths.udp import UdpPath


def listen(address: str) -> Path:
    if address.startswith(DDS_SCHEME):
        return _dds(address, sender=False)
    return UdpPath.listening(address)


def dial(address: str) -> Path:
    if address.startswith(DDS_SCHEME):
        return _dds(address, sender=True)
    if address.startswith(MEMORY_SCHEME):
        from servocell.teleop.paths.memory import MemoryPath

        return MemoryPath.to(address)
    return UdpPath.to(address)


def _dds(address: str, sender: bool) -> Path:
    try:
        from servocell.teleop.paths.dds import DdsPath
    except ModuleNotFoundError:
        raise ValueError("a DDS path needs the dds extra: pip install cyclonedds") from None
    return DdsPath(address, sender=sender)
