"""What travels with a query through mmengine's loops."""

from mmengine.structures import BaseDataElement


class NLQDataSample(BaseDataElement):
    """One query.

    Metainfo: ``query``, a :class:`Query`, and ``grid``, the :class:`TimeGrid` of its clip's features.
    A localizer's ``predict`` adds the field ``prediction``, a :class:`Prediction`.
    """
