"""Evaluate workspaces against executable criteria, in a sandbox.

>>> import donegate
>>> report = donegate.check("rollouts/17", {"check": [{"run": "pytest"}]})
>>> report.complete, report.owed
(False, ['check check-1: exit status 1, expected 0'])

The functions here share one `Client`, which has the default capability set.
"""

from ._client import Client
from ._process import DonegateError, binary
from ._types import CheckReport, Criteria, Job, Limits, Preflight, Report, TestResults, Violation

__all__ = [
    "CheckReport",
    "Client",
    "Criteria",
    "DonegateError",
    "Job",
    "Limits",
    "Preflight",
    "Report",
    "TestResults",
    "Violation",
    "acheck",
    "acheck_many",
    "binary",
    "check",
    "check_many",
    "preflight",
]

_default_client = Client()
check = _default_client.check
check_many = _default_client.check_many
preflight = _default_client.preflight
acheck = _default_client.acheck
acheck_many = _default_client.acheck_many
