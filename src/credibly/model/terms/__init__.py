"""The terms of a linear model. A new one is a file here, and the line below that imports it."""

from credibly.model.terms import ar1 as ar1
from credibly.model.terms import offset as offset
from credibly.model.terms import process as process
from credibly.model.terms import season as season
from credibly.model.terms import smooth as smooth
from credibly.model.terms import strata as strata
from credibly.model.terms import trend as trend
