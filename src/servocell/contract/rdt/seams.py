"""Normalisation: every seam is closed exactly, so that its two samples can be one point."""

import numpy as np

from servocell.contract.rdt.error import RdtError
from servocell.contract.rdt.samples import SAME_PLACE_RAD, SEAM_GAP_RAD, Indices, Samples


def close_seams(samples: Samples) -> Indices:
    """Move the standstill that ends each segment onto the start of the next.

    Works in place, on samples that have passed the motion checks. Returns the rows that changed.
    """
    first, q, qd = samples.first, samples.q, samples.qd
    if len(first) == 1:
        return first[:0]
    held = _final_standstills(samples)
    # A segment that stands still throughout moves as a whole, and takes the one before along.
    held_first = np.isin(first, held, kind="table")
    anchored = first[~held_first]
    places = q[anchored[np.searchsorted(anchored, held, side="right")]]

    moves = abs(places - q[held]).max(axis=1)
    if len(far := np.flatnonzero(moves > SEAM_GAP_RAD)):
        segment, sample = samples.locate(int(held[far[0]]))
        detail = f"closing the seams would move sample {sample} by {moves[far[0]]} rad"
        raise RdtError("boundary_q_discontinuity", detail, segment)

    # Bits are compared, since the digest tells −0.0 from +0.0.
    moved = held[(places.view(np.uint64) != q[held].view(np.uint64)).any(axis=1)]
    resting = np.concatenate([held, first[1:]])
    stopped = resting[qd[resting].view(np.uint64).any(axis=1)]
    q[held] = places
    qd[stopped] = 0.0
    changed = np.zeros(len(q), np.bool_)
    changed[moved] = changed[stopped] = True
    return np.flatnonzero(changed)


def _final_standstills(samples: Samples) -> Indices:
    """The rows from which a segment, other than the last, rests at its end position."""
    rows = np.arange(samples.first[-1])
    segment = samples.segment[rows]
    near = np.flatnonzero(samples.at_rest(slice(len(rows))))
    ends = samples.q[samples.last[segment[near]]]
    still = near[(abs(samples.q[near] - ends) <= SAME_PLACE_RAD).all(axis=1)]
    moving = rows.copy()
    moving[still] = -1
    return np.flatnonzero(rows > np.maximum.reduceat(moving, samples.first[:-1])[segment])
