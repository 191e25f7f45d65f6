"""How far a model can be trusted: the one list that the terminal, JSON and the report show."""

from typing import NamedTuple

from credibly.assess.calibration import Check
from credibly.posterior.fit import Fit
from credibly.reporting.job import Job


class Verdict(NamedTuple):
    """Each list has the worst first."""

    problems: list[str]  # with the file, the fit, and then its predictions
    cautions: list[str]
    unchecked: list[str]  # of the effects
    remarks: list[str]  # on what the held-out rows were too few to tell

    @classmethod
    def of(cls, fit: Fit, check: Check | None) -> "Verdict":
        diagnostics = fit.outcome.diagnostics
        problems = [
            *(fit.job.warnings if isinstance(fit.job, Job) else ()),
            *diagnostics.problems,
            *(check.problems if check else ()),
        ]
        cautions = list(diagnostics.cautions)
        remarks = list(check.unchecked if check else ())
        return cls(list(dict.fromkeys(problems)), cautions, list(diagnostics.unchecked), remarks)

    @property
    def is_clean(self) -> bool:
        return not (self.problems or self.cautions or self.unchecked)
