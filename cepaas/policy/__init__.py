"""What policies say and what follows from it. Nothing here does I/O or reads a clock."""

from cepaas.policy.buckets import Bucket, Buckets
from cepaas.policy.compliance import Compliance, Reported
from cepaas.policy.judging import Rule, Violation, judge_access, judge_connections, judge_message
from cepaas.policy.precedence import Effective, Policy, Rulebook
from cepaas.policy.rules import Rate, Rules

__all__ = [
    "Bucket",
    "Buckets",
    "Compliance",
    "Effective",
    "Policy",
    "Rate",
    "Reported",
    "Rule",
    "Rulebook",
    "Rules",
    "Violation",
    "judge_access",
    "judge_connections",
    "judge_message",
]
