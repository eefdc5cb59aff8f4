"""Remove sex, race and their intersections from models and embeddings, in scikit-learn."""

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
