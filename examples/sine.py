"""Swing the first axis on a sine wave, from a 30 Hz loop.

rtctl up &
python examples/sine.py [SECONDS] [SOCKET]
"""

import math
import sys
import time

import servocell

AMPLITUDE = 0.1  # rad
OMEGA = math.tau * 0.5  # rad/s

seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 10.0
address = sys.argv[2] if len(sys.argv) > 2 else None

with servocell.connect(address) as cell, cell.control("sine") as robot:
    robot.home()
    robot.power_on()
    centre = robot.target[0]
    with robot.stream() as stream:
        start = time.perf_counter()
        while (t := time.perf_counter() - start) < seconds:
            position = centre + AMPLITUDE * math.sin(OMEGA * t)
            velocity = AMPLITUDE * OMEGA * math.cos(OMEGA * t)  # optional; it removes the lag
            stream.set([position], [velocity])
            time.sleep(1 / 30)
    print(f"{robot.axes.names[0]} rests at {robot.position[0]:.4f}")
