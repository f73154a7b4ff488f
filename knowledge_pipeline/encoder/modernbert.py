"""Writes a ModernBERT with CLS pooling, as the default model is, as an OpenVINO graph of our own.

It computes the same function as a trace would, with less work:

- The last layers run only for the tokens that can still reach the first one.
- The token table stays outside, so that loading the graph does not read it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from knowledge_pipeline.encoder.feeds import Layout
from knowledge_pipeline.encoder.runtimes import import_openvino
from knowledge_pipeline.model.rows import Vectors

_openvino = import_openvino()
op = _openvino.opset14


def _floats(values: Any) -> Any:
    return op.constant(np.array(values, np.float32, order="C"))


def _ints(*values: int) -> Any:
    return op.constant(np.array(values, np.int64))


def _take(node: Any, positions: Any, axis: int) -> Any:
    return op.gather(node, positions, op.constant(np.int64(axis)))


class Builder:
    """Its inputs are what `feeds.Packed` makes, and its output is the first token's state for each text."""

    def __init__(self, layout: Layout, weights: Mapping[str, Vectors]) -> None:
        self._layout, self._weights = layout, weights

    def model(self) -> Any:
        layout, weights = self._layout, self._weights
        tokens = op.parameter([1, -1, layout.width], np.float32)
        masks = [op.parameter([1, 1, -1, -1], np.float32) for _ in layout.thetas]
        waves = [op.parameter([1, 1, -1, layout.head_width], np.float32) for _ in 2 * layout.thetas]
        kept = {layer: op.parameter([-1], np.int32) for layer in layout.reaches()}
        inputs = [tokens, *masks, *waves, *kept.values()]
        state = op.multiply(self._norm(tokens), _floats(weights["embeddings.norm.weight"]))
        for layer, local in enumerate(map(int, layout.local)):
            own = slice(2 * local, 2 * local + 2)
            to_query, to_key, to_value = np.split(weights[f"layers.{layer}.attn.Wqkv.weight"], 3)
            norm = "attn_norm" if layer else None
            key, value = self._read(state, layer, norm, to_key, to_value)
            key, mask = self._rotary(self._heads(key), *waves[own]), masks[local]
            if keep := kept.get(layer):
                state, mask = _take(state, keep, 1), _take(mask, keep, 2)
                waves = [_take(wave, keep, 2) for wave in waves]
                masks = [_take(_take(each, keep, 2), keep, 3) for each in masks]
            (query,) = self._read(state, layer, norm, to_query * layout.head_width**-0.5)
            mixed = self._attend(self._rotary(self._heads(query), *waves[own]), key, self._heads(value), mask)
            state = self._feed_forward(self._write(state, mixed, f"layers.{layer}.attn.Wo"), layer)
        final = op.multiply(self._norm(state), _floats(weights["final_norm.weight"]))
        return _openvino.Model([final], inputs)

    def _attend(self, query: Any, key: Any, value: Any, mask: Any) -> Any:
        shares = op.softmax(op.add(op.matmul(query, key, False, True), mask), -1)
        mixed = op.transpose(op.matmul(shares, value, False, False), _ints(0, 2, 1, 3))
        return op.reshape(mixed, _ints(0, 0, self._layout.width), True)

    def _feed_forward(self, state: Any, layer: int) -> Any:
        halves = np.split(self._weights[f"layers.{layer}.mlp.Wi.weight"], 2)
        inner, gate = self._read(state, layer, "mlp_norm", *halves)
        active = op.swish(inner) if self._layout.activation == "silu" else op.gelu(inner, "erf")
        return self._write(state, op.multiply(active, gate), f"layers.{layer}.mlp.Wo")

    def _read(self, state: Any, layer: int, norm: str | None, *matrices: Vectors) -> list[Any]:
        """The named LayerNorm, and each matrix on its result. The norm's weights go into the matrices."""
        if not norm:
            return [self._linear(state, matrix) for matrix in matrices]
        normal, scales = self._norm(state), self._weights[f"layers.{layer}.{norm}.weight"]
        return [self._linear(normal, matrix * scales) for matrix in matrices]

    def _write(self, state: Any, update: Any, matrix: str) -> Any:
        return op.add(state, self._linear(update, self._weights[f"{matrix}.weight"]))

    @staticmethod
    def _linear(node: Any, matrix: Vectors) -> Any:
        return op.matmul(node, _floats(matrix), False, True)

    def _norm(self, node: Any) -> Any:
        return op.mvn(node, _ints(-1), True, self._layout.epsilon, "inside_sqrt")

    def _heads(self, node: Any) -> Any:
        split = op.reshape(node, _ints(0, 0, self._layout.heads, self._layout.head_width), True)
        return op.transpose(split, _ints(0, 2, 1, 3))

    def _rotary(self, node: Any, cosines: Any, sines: Any) -> Any:
        """In the very form that OpenVINO knows, and makes one operation of."""
        half = self._layout.head_width // 2
        first, second = (
            op.slice(node, _ints(a), _ints(b), _ints(1), _ints(3)) for a, b in ((0, half), (half, 2**31 - 1))
        )
        turned = op.concat([op.multiply(second, _floats([[[[-1]]]])), first], -1)
        return op.add(op.multiply(node, cosines), op.multiply(turned, sines))
