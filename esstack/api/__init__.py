"""The Python interface. The command line is a thin layer over it. Methods import what they need when called."""

from esstack.api.catalogues import Catalogues
from esstack.api.improving import Improving


class Stack(Catalogues, Improving):
    """One cluster and one set of settings. Keyword arguments are settings, as in `Stack(url=...)`."""
