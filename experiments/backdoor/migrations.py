"""Bundles that earlier releases wrote, which still pass their self-check."""

from collections.abc import Sequence

from monitor_lab.experiments.backdoor import audit_report
from monitor_lab.experiments.backdoor.records import AuditFindings


def released_claims(claims: Sequence[str], audit: AuditFindings) -> list[str]:
    """Their first claim was the outcome alone, and they did not count the controls."""
    counted = audit_report.controls(audit)
    # The releases that did not count cut-off replies did not name unscored ones either.
    outcome = audit_report.outcome(audit, with_unscored=audit.cut_off is not None)
    return [outcome, *(claim.replace(counted, "the controls") for claim in claims[1:])]
