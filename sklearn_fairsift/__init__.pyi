from . import datasets as datasets
from . import exceptions as exceptions
from . import export as export
from . import inspection as inspection
from . import metrics as metrics
from . import model_selection as model_selection
from . import text as text
from .adjustment import FairClassifier as FairClassifier
from .adjustment import FairQuantizer as FairQuantizer
from .adjustment import FairRegressor as FairRegressor
from .adjustment import FairScoreClassifier as FairScoreClassifier
from .erasure import EARTransformer as EARTransformer
from .erasure import SAENeutralizer as SAENeutralizer
from .erasure import SUPProjector as SUPProjector
from .inspection import audit as audit
from .inspection import audit_embedding as audit_embedding
from .inspection import audit_predictions as audit_predictions
from .inspection import compare as compare
from .sifting import IterativeSifting as IterativeSifting

__version__: str
