"""Request bodies: strict JSON, and trajectories and programs on their way to the core."""

from servocell.control.uploads.program import ProgramUpload, open_program
from servocell.control.uploads.slots import Uploads
from servocell.control.uploads.trajectory import TrajectoryUpload

__all__ = ["ProgramUpload", "TrajectoryUpload", "Uploads", "open_program"]
