"""Int8 versions of the graph, with scales fixed at compile time.

Scales taken from each batch, as in dynamic quantisation, would make a score depend on its batch-mates.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from esstack.models.compiled.graph import MASK, FloatGraph, Network
from esstack.models.info import Floats

# A few channels hold values far larger than the rest. SmoothQuant (Xiao et al., 2023) moves this share
# of the imbalance into the weights, which have a scale per column and bear it better.
SMOOTHING = 0.8
HEADROOM = 1.1  # Users' text reaches a little further than the calibration text did.


@dataclass(frozen=True)
class Spread:
    """Per channel, the values that calibration saw at one linear layer's input."""

    low: Floats
    high: Floats
    mean: Floats


class Int8Graph(FloatGraph, ABC):
    def __init__(self, network: Network, spreads: Mapping[str, Spread], weight_bits: int) -> None:
        super().__init__(network)
        self.spreads = spreads
        self.largest_weight = 2 ** (weight_bits - 1) - 1

    def linears(self, source: str, *layers: tuple[Floats, Floats]) -> list[str]:
        spread = self.spreads[source]
        smooth = _smoothing(spread, np.concatenate([weight for weight, _ in layers], axis=1))
        low = min((spread.low / smooth).min(), 0) * HEADROOM
        high = max((spread.high / smooth).max(), 1e-6) * HEADROOM
        step = np.float32((high - low) / 255)
        grid = self.constant(step), self.constant(np.uint8(round(-low / step)))
        quantized = self.op("QuantizeLinear", self.op("Mul", source, self.constant(1 / smooth)), *grid)
        outputs = []
        for weight, bias in layers:
            scaled = weight * smooth[:, None]
            steps = np.abs(scaled).max(axis=0).clip(1e-12) / self.largest_weight
            rounded = np.round(scaled / steps).astype(np.int8)
            average_error = (spread.mean / smooth) @ (scaled - rounded * steps)
            outputs.append(self.product(quantized, grid, rounded, steps, bias + average_error))
        return outputs

    @abstractmethod
    def product(
        self, source: str, grid: tuple[str, str], weight: NDArray[np.int8], steps: Floats, bias: Floats
    ) -> str:
        """One int8 matrix product, in the form that the runtime turns into a single kernel."""


class OpenVinoGraph(Int8Graph):
    def product(
        self, source: str, grid: tuple[str, str], weight: NDArray[np.int8], steps: Floats, bias: Floats
    ) -> str:
        left = self.op("DequantizeLinear", source, *grid)
        right = self.op("DequantizeLinear", self.constant(weight), self.constant(steps), axis=1)
        return self.op("Add", self.op("MatMul", left, right), self.constant(bias))


class OnnxRuntimeGraph(Int8Graph):
    def product(
        self, source: str, grid: tuple[str, str], weight: NDArray[np.int8], steps: Floats, bias: Floats
    ) -> str:
        step, zero = grid
        inputs = source, self.constant(weight), step, self.constant(steps), zero, "", self.constant(bias)
        return self.op("MatMulIntegerToFloat", *inputs, domain="com.microsoft")

    def attention(self, hidden: str, layer: int) -> str:
        return self.op(
            "MultiHeadAttention",
            *self.linears(hidden, *self.projections(layer)),
            "",
            self.op("Cast", self.op("Exp", self.reshape(MASK, 0, -1)), to=TensorProto.INT32),
            num_heads=self.network.heads,
            scale=1.0,
            domain="com.microsoft",
            name=f"context.{layer}",
        )


def _smoothing(spread: Spread, weight: Floats) -> Floats:
    reach = np.maximum(spread.high, -spread.low).clip(1e-2)
    reach = np.maximum(reach, np.median(reach))  # A channel that calibration never woke may wake later.
    smooth = reach**SMOOTHING / np.abs(weight).max(axis=1).clip(1e-3) ** (1 - SMOOTHING)
    return np.asarray(smooth / np.median(smooth), np.float32)
