"""Priors, as small frozen values.

A prior's numbers are scalars, arrays in the order of `coef_names_`, or dicts keyed by those names
or by source column.
"""

from credibly.model.priors.base import Prior as Prior
from credibly.model.priors.gaussian import Hierarchical as Hierarchical
from credibly.model.priors.gaussian import Normal as Normal
from credibly.model.priors.gaussian import NormalInverseGamma as NormalInverseGamma
from credibly.model.priors.gaussian import Weak as Weak
from credibly.model.priors.groups import LKJ as LKJ
from credibly.model.priors.horseshoe import ARD as ARD
from credibly.model.priors.horseshoe import Horseshoe as Horseshoe
from credibly.model.priors.scale import HalfCauchy as HalfCauchy
from credibly.model.priors.scale import HalfNormal as HalfNormal
from credibly.model.priors.scale import InverseGamma as InverseGamma
from credibly.model.priors.scale import ScalePrior as ScalePrior
from credibly.model.priors.student_t import StudentT as StudentT
from credibly.model.priors.uniform import Flat as Flat
from credibly.model.priors.uniform import Uniform as Uniform
