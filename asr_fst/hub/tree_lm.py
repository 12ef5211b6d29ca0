"""Runs a Hugging Face causal LM on a whole tree of tokens at once, so that a shared prefix is computed once."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asr_fst.devices import best_device
from asr_fst.errors import InputError
from asr_fst.hub.fast import speed_up
from asr_fst.hub.source import Source

_IN_TREE = "in_tree"
_GROUP = 48  # nodes that attend together, to themselves and to their ancestors
_ROWS = 128  # of logits at a time
_running = threading.local()

Group = tuple[slice, Tensor, Tensor]  # some nodes, those that they may see, and which sees which


def _groups(parents: Sequence[int], device: torch.device) -> Iterator[Group]:
    """In depth-first order, all ancestors of a run of nodes are in the run, or are ancestors of its first."""
    for start in range(0, len(parents), _GROUP):
        stop, above = min(start + _GROUP, len(parents)), [start]
        while (parent := parents[above[-1]]) >= 0:
            above.append(parent)
        keys = [*above[:0:-1], *range(start, stop)]
        places, sees = {node: place for place, node in enumerate(keys)}, np.eye(len(keys), dtype=bool)
        for place, node in enumerate(keys):
            if parents[node] >= 0:
                sees[place] |= sees[places[parents[node]]]
        yield (
            slice(start, stop),
            torch.tensor(keys, device=device),
            torch.tensor(sees[None, None, start - stop :], device=device),
        )


def _attend_in_tree(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **more: Any
) -> Any:
    from transformers import AttentionInterface

    plain = AttentionInterface()["sdpa"]
    with torch.autocast(query.device.type, enabled=False):
        query, key, value = query.float(), key.float(), value.float()
        parts = [
            plain(module, query[:, :, own], key.index_select(2, keys), value.index_select(2, keys), sees, **more)[0]
            for own, keys, sees in _running.groups
        ]
    return torch.cat(parts, 1), None


class TreeLm:
    def __init__(self, source: Source, precision: str = "auto") -> None:
        from transformers import AttentionInterface

        model, self._device = source.network("AutoModelForCausalLM"), best_device()
        self.longest = int(getattr(model.config, "max_position_embeddings", 1024))
        AttentionInterface.register(_IN_TREE, _attend_in_tree)
        tokens = torch.tensor([[1, 3, 4]])
        expected = model(tokens).logits[0, 2].log_softmax(0)
        model.config._attn_implementation = _IN_TREE
        self._body, self._head, device, self._device = (
            model.base_model,
            model.get_output_embeddings(),
            self._device,
            tokens.device,
        )
        try:
            found = next(self.logits([1, 2, 3, 4], [-1, 0, 0, 2], [3]))[0].log_softmax(0)
        except (RuntimeError, TypeError, LookupError, ValueError):
            found = None
        if found is None or not torch.allclose(found, expected, atol=0.01):
            raise InputError(
                "this kind of LM cannot score a tree of sentences; GPT-2 and Llama's kind can", source.name
            )
        self._device, head = device, nn.Sequential(self._head)
        self._body, self._head = speed_up(self._body, device, precision), speed_up(head, device, precision)

    def logits(self, tokens: Sequence[int], parents: Sequence[int], wanted: Sequence[int]) -> Iterator[Tensor]:
        """Those after each of the `wanted` nodes, some rows at a time. Nodes are in depth-first order from the root."""
        depths: list[int] = []
        for parent in parents:
            depths.append(depths[parent] + 1 if parent >= 0 else 0)
        _running.groups = list(_groups(parents, self._device))
        ids, positions = torch.tensor([[tokens], [depths]], device=self._device)
        hidden = self._body(input_ids=ids, position_ids=positions.clamp(max=self.longest - 1), use_cache=False)[0][0]
        return (self._head(rows).float() for rows in hidden[list(wanted)].split(_ROWS))
