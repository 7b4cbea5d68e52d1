"""The policy format, and the verdict that a policy gives on each path."""

from policies.rules.verdicts import IGNORED, NOT_A_PLAIN_FILE, Rules, Verdict

__all__ = ["IGNORED", "NOT_A_PLAIN_FILE", "Rules", "Verdict"]
