from ._classifier import FairClassifier as FairClassifier
from ._quantizer import FairQuantizer as FairQuantizer
from ._regressor import FairRegressor as FairRegressor
from ._score_classifier import FairScoreClassifier as FairScoreClassifier
