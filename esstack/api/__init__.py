"""The Python interface. The command line is a thin layer over it. Methods import what they need when called."""

from esstack.api.asking import Asking
from esstack.api.catalogues import Catalogues
from esstack.api.improving import Improving
from esstack.api.judging import Judging
from esstack.api.shipping import Shipping
from esstack.api.training import Training


class Stack(Asking, Catalogues, Improving, Judging, Shipping, Training):
    """One cluster and one set of settings. Keyword arguments are settings, as in `Stack(url=...)`."""
