"""What a check of the host has found, and what to do about it."""

from enum import StrEnum, auto
from typing import NamedTuple

import msgspec


class Verdict(StrEnum):
    OK = auto()
    WARNING = auto()
    FAILED = auto()
    UNREADABLE = auto()
    SKIPPED = auto()


class Fix(msgspec.Struct, frozen=True):
    pc: str
    raspberry_pi: str


class Finding(NamedTuple):
    verdict: Verdict
    detail: str
    fix: Fix | None = None


def ok(detail: str) -> Finding:
    return Finding(Verdict.OK, detail)


def anywhere(advice: str) -> Fix:
    return Fix(advice, advice)


def boot_with(parameters: str) -> Fix:
    return Fix(
        f"Add '{parameters}' to GRUB_CMDLINE_LINUX_DEFAULT in /etc/default/grub, run update-grub "
        "and reboot.",
        f"Add '{parameters}' to the one line of /boot/firmware/cmdline.txt and reboot.",
    )
