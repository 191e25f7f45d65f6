# The public names. `lazy_loader` reads this file, and imports each name when it is first used.
from . import plot as plot
from .assess.calibration import check as check
from .assess.comparison import compare as compare
from .assess.evidence import evidence as evidence
from .assess.loo import loo as loo
from .auto.estimators import AutoClassifier as AutoClassifier
from .auto.estimators import AutoRegressor as AutoRegressor
from .conjugate.beta_binomial import BetaBinomial as BetaBinomial
from .conjugate.dirichlet_multinomial import DirichletMultinomial as DirichletMultinomial
from .conjugate.gamma_poisson import GammaPoisson as GammaPoisson
from .errors import DataError as DataError
from .errors import FitWarning as FitWarning
from .errors import ModelFileError as ModelFileError
from .estimators.linear.estimators import LinearClassifier as LinearClassifier
from .estimators.linear.estimators import LinearRegressor as LinearRegressor
from .estimators.network.estimators import NetworkClassifier as NetworkClassifier
from .estimators.network.estimators import NetworkRegressor as NetworkRegressor
from .model.bases import RBF as RBF
from .model.bases import Polynomial as Polynomial
from .model.bases import ReLU as ReLU
from .model.bases import Spline as Spline
from .model.priors import ARD as ARD
from .model.priors import Flat as Flat
from .model.priors import HalfCauchy as HalfCauchy
from .model.priors import HalfNormal as HalfNormal
from .model.priors import Hierarchical as Hierarchical
from .model.priors import Horseshoe as Horseshoe
from .model.priors import InverseGamma as InverseGamma
from .model.priors import Normal as Normal
from .model.priors import NormalInverseGamma as NormalInverseGamma
from .model.priors import Uniform as Uniform
from .reporting.page import report as report
from .tables.reading import read_table as read_table
from .workflow.loading import load as load

__version__: str
