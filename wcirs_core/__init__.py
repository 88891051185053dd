"""Capsule endoscopy reading without a GUI: import, scan, decide, report and train.

Each subpackage is imported separately, so training does not load PyAV and a scan does not load
torch.
"""

from wcirs_core.environment import configure_environment

__version__ = "0.1.0"

configure_environment()
