"""Token ids to the inputs of an exported graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
from msgspec import Struct

from knowledge_pipeline.encoder.cache import LAYOUT, TABLE

type Ids = Sequence[int]

_STEP = 16  # each new length costs new kernels, which take as long as several dozen tokens
_HIDDEN = np.float32(-1e4)


class Feed(Protocol):
    room: int  # how many tokens of several texts one request may hold
    options: dict[str, str]

    def inputs(self, texts: Sequence[Ids]) -> list[Any]: ...


class Traced:
    """A traced graph takes one text as it is."""

    def __init__(self) -> None:
        self.room, self.options = 0, dict[str, str]()

    def inputs(self, texts: Sequence[Ids]) -> list[Any]:
        return [np.array(texts, np.int64)]


class Layout(Struct, frozen=True):
    """Of a ModernBERT."""

    width: int
    heads: int
    local: tuple[bool, ...]  # for each layer, whether a token sees only those within `window` of it
    window: int
    thetas: tuple[float, float]  # of the rotary positions in global and in local layers
    epsilon: float
    activation: str

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    def reaches(self) -> dict[int, int]:
        """For the last global layer and those after it, the last position whose result the first token depends on."""
        last = len(self.local) - 1
        first = max(layer for layer, local in enumerate(self.local) if not local)
        return {layer: (last - layer) * self.window for layer in range(first, last + 1)}


class Packed:
    """Our own graph takes texts end to end, with masks that keep them apart."""

    def __init__(self, folder: Path) -> None:
        self.room = 192  # beyond it, attention across the texts costs more than sharing the weights saves
        # OpenVINO 2026.5 fuses this attention into a kernel that is no faster, and wrong in bf16 for short texts.
        self.options = {"SNIPPETS_MODE": "DISABLE"}
        self._layout = layout = msgspec.json.decode((folder / LAYOUT).read_bytes(), type=Layout)
        self._table = np.asarray(np.load(folder / TABLE, mmap_mode="r"))
        self._reaches = list(layout.reaches().values())
        exponents = np.tile(np.arange(0, layout.head_width, 2) / -layout.head_width, 2)
        self._speeds = (np.array(layout.thetas)[:, None] ** exponents).astype(np.float32)

    def inputs(self, texts: Sequence[Ids]) -> list[Any]:
        lengths = [len(ids) for ids in texts]
        padding = -sum(lengths) % _STEP
        ids = [token for text in (*texts, [0] * padding) for token in text]
        owners = np.repeat(np.arange(len(texts) + 1, dtype=np.int16), [*lengths, padding])
        # The padding counts on from the last text, so that it is never taken for a first token.
        positions = np.concatenate([np.arange(n, dtype=np.int16) for n in (*lengths[:-1], lengths[-1] + padding)])
        apart = owners[:, None] != owners
        far = apart | (np.abs(positions[:, None] - positions) > self._layout.window)
        angles = positions[None, None, :, None] * self._speeds[:, None, None, None]
        inputs = [self._table[ids].astype(np.float32)[None], *((hide * _HIDDEN)[None, None] for hide in (apart, far))]
        inputs += (wave(own) for own in angles for wave in (np.cos, np.sin))
        for reach in self._reaches:
            inputs.append(kept := np.flatnonzero(positions <= reach).astype(np.int32))
            positions = positions[kept]
        return inputs
