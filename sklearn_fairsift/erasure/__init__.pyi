from ._ear import EARTransformer as EARTransformer
from ._sae import SAENeutralizer as SAENeutralizer
from ._sup import SUPProjector as SUPProjector
