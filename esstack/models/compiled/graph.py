"""Builds the ONNX graph of a BERT-family model from its weights.

The graph takes summed embeddings and a mask. No value crosses from one sequence to another, which keeps a
score independent of its batch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from esstack.models.info import Floats

INPUT, MASK, OUTPUT = "embeddings", "mask", "output"


@dataclass(frozen=True)
class Network:
    weights: Mapping[str, Floats]
    """Named as in `BertModel`, plus `head.dense` and `head.out` for a cross-encoder."""
    layers: int
    heads: int
    epsilon: float
    output: Literal["logit", "cls", "mean"]

    @property
    def width(self) -> int:
        return len(self.weights["embeddings.LayerNorm.weight"])


class FloatGraph:
    """The model as it is. Subclasses change how the large matrix products are done."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.linear_inputs: list[str] = []
        self.head_width = network.width // network.heads

    def build(self, *, show_linear_inputs: bool = False) -> onnx.ModelProto:
        network = self.network
        hidden = self.norm(INPUT, "embeddings.LayerNorm", "hidden.0")
        for layer in range(network.layers):
            first_token_only = network.output != "mean" and layer == network.layers - 1
            hidden = (self.first_token_layer if first_token_only else self.layer)(hidden, layer)
        if network.output == "logit":
            pooled = self.op("Tanh", self.exact_linear(hidden, *self.parameters("head.dense")))
            hidden = self.exact_linear(pooled, *self.parameters("head.out"))
        elif network.output == "mean":  # Softmax turns the mask into equal weights for the real tokens.
            hidden = self.op("MatMul", self.op("Softmax", self.reshape(MASK, 0, 1, -1), axis=-1), hidden)
        return self.finish(hidden, self.linear_inputs if show_linear_inputs else ())

    def finish(self, tokens: str, further_outputs: Sequence[str] = ()) -> onnx.ModelProto:
        """The output is the mean over `tokens`, of which there may be just one."""
        outputs = [self.op("ReduceMean", tokens, axes=[1], keepdims=0, name=OUTPUT), *further_outputs]
        inputs: dict[str, list[str | int]] = {
            INPUT: ["batch", "tokens", self.network.width],
            MASK: ["batch", 1, 1, "tokens"],  # Added to attention's scores: 0, or very low for padding.
        }
        graph = helper.make_graph(
            self.nodes,
            "esstack",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def layer(self, hidden: str, layer: int) -> str:
        return self.after_attention(hidden, self.attention(hidden, layer), layer, exact=False)

    def attention(self, hidden: str, layer: int) -> str:
        query, key, value = (
            self.split_heads(part) for part in self.linears(hidden, *self.projections(layer))
        )
        scores = self.op("MatMul", query, self.op("Transpose", key, perm=[0, 1, 3, 2]))
        scores = self.op("Add", scores, MASK)
        context = self.op("MatMul", self.op("Softmax", scores, axis=-1), value)
        return self.reshape(
            self.op("Transpose", context, perm=[0, 2, 1, 3]),
            0,
            0,
            self.network.width,
            name=f"context.{layer}",
        )

    def first_token_layer(self, hidden: str, layer: int) -> str:
        """Only the first token is read. Projecting its query backwards spares all keys and values too."""
        heads, width = self.network.heads, self.network.width
        query_parameters, (key_weight, _), (value_weight, value_bias) = self.projections(layer)
        first = self.op("Slice", hidden, *(self.constant(np.array([n])) for n in (0, 1, 1)))
        query = self.reshape(self.exact_linear(first, *query_parameters), 0, heads, 1, self.head_width)
        # The key bias adds the same amount to every token's score, which softmax ignores.
        probe = self.op("MatMul", query, self.constant(key_weight.T.reshape(heads, -1, width)))
        scores = self.op(
            "MatMul", self.reshape(probe, 0, heads, width), self.op("Transpose", hidden, perm=[0, 2, 1])
        )
        scores = self.op("Add", scores, self.reshape(MASK, 0, 1, -1))
        mixed = self.reshape(
            self.op("MatMul", self.op("Softmax", scores, axis=-1), hidden), 0, heads, 1, width
        )
        per_head = value_weight.reshape(width, heads, -1).transpose(1, 0, 2)
        context = self.reshape(self.op("MatMul", mixed, self.constant(per_head)), 0, 1, width)
        context = self.op("Add", context, self.constant(value_bias))
        return self.after_attention(first, context, layer, exact=True)

    def after_attention(self, hidden: str, context: str, layer: int, *, exact: bool) -> str:
        prefix = f"encoder.layer.{layer}."

        def linear(source: str, name: str) -> str:
            parameters = self.parameters(prefix + name)
            return self.exact_linear(source, *parameters) if exact else self.linears(source, parameters)[0]

        summed = self.op("Add", linear(context, "attention.output.dense"), hidden)
        attended = self.norm(summed, prefix + "attention.output.LayerNorm", f"attended.{layer}")
        widened = linear(attended, "intermediate.dense")
        activated = self.op("Gelu", widened, domain="com.microsoft", name=f"activated.{layer}")
        summed = self.op("Add", linear(activated, "output.dense"), attended)
        return self.norm(summed, prefix + "output.LayerNorm", f"hidden.{layer + 1}")

    def linears(self, source: str, *layers: tuple[Floats, Floats]) -> list[str]:
        """The products that take nearly all the time: one input through one or more (weight, bias)."""
        self.linear_inputs.append(source)
        return [self.exact_linear(source, weight, bias) for weight, bias in layers]

    def exact_linear(self, source: str, weight: Floats, bias: Floats) -> str:
        return self.op("Add", self.op("MatMul", source, self.constant(weight)), self.constant(bias))

    def projections(self, layer: int) -> list[tuple[Floats, Floats]]:
        """Query, key and value, with attention's scale folded into the query."""
        (weight, bias), *others = (
            self.parameters(f"encoder.layer.{layer}.attention.self.{name}")
            for name in ("query", "key", "value")
        )
        scale = np.float32(self.head_width**-0.5)
        return [(weight * scale, bias * scale), *others]

    def parameters(self, name: str) -> tuple[Floats, Floats]:
        return self.network.weights[f"{name}.weight"].T, self.network.weights[f"{name}.bias"]

    def split_heads(self, source: str) -> str:
        split = self.reshape(source, 0, 0, self.network.heads, self.head_width)
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def norm(self, source: str, parameters: str, name: str) -> str:
        scale, shift = map(self.constant, self.parameters(parameters))
        return self.op("LayerNormalization", source, scale, shift, epsilon=self.network.epsilon, name=name)

    def reshape(self, source: str, *shape: int, name: str | None = None) -> str:
        return self.op("Reshape", source, self.constant(np.array(shape)), name=name)

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        name = name or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name
