"""The one way that commands write what they found."""

from esstack.core.outputs.folder import OutputFolder, finish_interrupted, require_new

__all__ = ["OutputFolder", "finish_interrupted", "require_new"]
