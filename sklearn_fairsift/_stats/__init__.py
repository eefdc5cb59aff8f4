"""Every rate, gap, ratio, interval and test, from one :class:`ContingencyTable`.

``RateDefinitions`` says which rates to take of the table, and ``group_rates`` takes them. ``Disparity`` gives
their gap and ratio with intervals, and ``Requirement`` turns those into a status.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
