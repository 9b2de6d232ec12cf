"""The one judge: may this wheel go out? `build`, `publish` and `promote` all ask here."""

from wheelbuilder.judge.requirements import Requirements
from wheelbuilder.judge.rules import GATES
from wheelbuilder.judge.verdict import Verdict, findings_of, judge, judge_promotion

__all__ = ["GATES", "Requirements", "Verdict", "findings_of", "judge", "judge_promotion"]
