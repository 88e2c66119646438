"""Names the private layouts, so that daemons of different versions never share memory."""

import hashlib

from servocell.contract.layout import dtype_of
from servocell.ipc.messages import Inbox, Knot
from servocell.ipc.state import Cell

BUILD = hashlib.sha256(repr([dtype_of(kind) for kind in (Cell, Inbox, Knot)]).encode()).hexdigest()
