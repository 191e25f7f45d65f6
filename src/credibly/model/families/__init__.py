"""Likelihoods. A new one is a file here, and the line below that imports it."""

from credibly.model.families.base import FAMILIES as FAMILIES
from credibly.model.families.base import Family as Family
from credibly.model.families.base import Numeric as Numeric
from credibly.model.families.base import family_named as family_named
from credibly.model.families.beta import Beta as Beta
from credibly.model.families.binomial import Binomial as Binomial
from credibly.model.families.cox import Cox as Cox
from credibly.model.families.gamma import Gamma as Gamma
from credibly.model.families.gaussian import Gaussian as Gaussian
from credibly.model.families.lognormal import Lognormal as Lognormal
from credibly.model.families.negative_binomial import NegativeBinomial as NegativeBinomial
from credibly.model.families.poisson import Poisson as Poisson
from credibly.model.families.skew_normal import SkewNormal as SkewNormal
from credibly.model.families.student_t import StudentT as StudentT
from credibly.model.families.weibull import Weibull as Weibull
