"""One simulated arm follows another.

rtctl up --socket leader/control.sock &
rtctl up --socket follower/control.sock &
python examples/leader_follower.py leader/control.sock follower/control.sock
"""

import sys
import time

import numpy as np

import servocell

with (
    servocell.connect(sys.argv[1]) as leader_cell,
    servocell.connect(sys.argv[2]) as follower_cell,
    leader_cell.control("leader") as leader,  # A real leader arm would be moved by hand.
    follower_cell.control("follower") as follower,
):
    for robot in leader, follower:
        robot.home()
        robot.power_on()
    travel = follower.axes.min_position, follower.axes.max_position
    follower.move_to(np.clip(leader.position, *travel))  # A stream begins at the held pose.

    with follower.stream() as stream:
        for pose in [0.3, -0.2], [-0.1, 0.1]:
            move = leader.move_to(pose, speed=0.5, wait=False)
            while not move.done:
                stream.set(np.clip(leader.position, *travel))
                time.sleep(0.01)
        for _ in range(30):  # Leaving the block stops the follower, so let it arrive.
            stream.set(np.clip(leader.position, *travel))
            time.sleep(0.01)
    print(f"The follower rests {np.abs(follower.position - leader.position).max():.4f} rad away")
