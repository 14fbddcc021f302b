"""Keeps loaded models, so that pipelines share them."""

from functools import cache

from esstack.models.cross_encoder import CrossEncoder
from esstack.models.encoder import Encoder
from esstack.settings import Settings


class ModelShelf:
    def __init__(self, settings: Settings) -> None:
        self.encoder = cache(lambda name: Encoder(name, settings))
        self.cross_encoder = cache(lambda name: CrossEncoder(name, settings))
