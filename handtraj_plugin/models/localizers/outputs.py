"""A network's raw output, and the answers that are made of it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ...structures.data_sample import NLQDataSample
from .located import Located, as_array, untrained_answer


class Outputs(NamedTuple):
    """For ``B`` queries. The last two are ``Fallback.judge``'s, which an exported graph has within it."""

    head: Any  # Points, Curves, or what a head of one's own gives
    gates: dict[str, Tensor]  # by stream, (B, blocks)
    cosines: Tensor | None = None
    untrained: Tensor | None = None


def decode(head: Any, passes: Iterable[Outputs], samples: Sequence[NLQDataSample]) -> list[Located]:
    """Each sample's answer. ``passes`` has a row for each, in order. Our heads' weights are not read."""
    rows = ((outputs, *found) for outputs in passes for found in enumerate(head.predict(outputs.head)))
    located = []
    for (outputs, row, (spans, *rest)), sample in zip(rows, samples, strict=True):
        if outputs.cosines is not None and outputs.untrained is not None and outputs.untrained[row]:
            located.append(untrained_answer(outputs.cosines[row], sample.grid))
        else:
            gates = {name: np.ravel(gate[row].tolist()).tolist() for name, gate in outputs.gates.items()}
            located.append(Located(sample.grid.to_seconds(as_array(spans)), *rest)._replace(gates=gates))
    return located
