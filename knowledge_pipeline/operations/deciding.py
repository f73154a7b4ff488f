"""Makes the row of a decision, in the name of the user who runs the command."""

import getpass
from copy import replace
from typing import Any

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.decisions import Decision, DecisionKind


def decision(kind: DecisionKind, subject: str, reason: str, **about: Any) -> Decision:
    return Decision(
        kind=kind, subject=subject, reason=reason, decided_by=getpass.getuser(), decided_at=utc_now(), **about
    )


def lifted(standing: Decision, reason: str) -> Decision:
    return replace(standing, lifted=True, reason=reason, decided_by=getpass.getuser(), decided_at=utc_now())
