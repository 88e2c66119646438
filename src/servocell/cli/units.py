"""The units that people write, and what each is in s, rad or m."""

import math

_SPELLINGS: dict[str, dict[str, float]] = {
    "s": {
        "s sec secs second seconds": 1,
        "ms msec millis milliseconds": 1e-3,
        "us μs usec microseconds": 1e-6,
        "ns nsec nanoseconds": 1e-9,
        "min minutes": 60,
    },
    "rad": {"rad radian radians": 1, "deg degree degrees ° º": math.pi / 180},
    "m": {"m metres meters": 1, "cm": 1e-2, "mm millimetres millimeters": 1e-3},
}
UNITS = {
    base: {word: scale for words, scale in spellings.items() for word in words.split()}
    for base, spellings in _SPELLINGS.items()
}
