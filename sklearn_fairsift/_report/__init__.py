"""A report is a list of blocks. Text, HTML and JSON each have one renderer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
