"""From what the user passed to a checked :class:`Sample`, its :class:`Rows` and its :class:`Cells`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
