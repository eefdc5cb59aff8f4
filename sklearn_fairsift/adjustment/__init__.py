"""Estimators that keep your own model, and adjust its outputs until the groups' rates are close."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
