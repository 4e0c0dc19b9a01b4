"""Picks the outputs to watch by the names that libraries give them, or asks."""

from __future__ import annotations

from typing import Any

from .heads import (
    BOXES,
    CLASSIFICATION,
    DETECTION,
    EMBEDDING,
    MULTILABEL,
    REGRESSION,
    SEGMENTATION,
    Named,
)

# As in `transformers` and torchvision, with the tasks that they may serve.
_ANSWERS = {
    ("logits", "pred_boxes"): [DETECTION],
    BOXES: [DETECTION],
    ("class_queries_logits", "masks_queries_logits"): [SEGMENTATION],
    ("predicted_depth",): [REGRESSION],
    ("logits",): [CLASSIFICATION, MULTILABEL, REGRESSION, SEGMENTATION],
}
_EMBEDDINGS = ("image_embeds", "pooler_output", "last_hidden_state")  # The best first.


def pick(outputs: Named, task: str | None, output: Any) -> tuple[list[str], str | None]:
    """The names of the outputs to read, and their task if they leave no doubt of it."""
    listed = (
        ", ".join(f"{name!r} {part.shape[1:]}" for name, part in outputs.items()) or "no tensor"
    )
    if output is not None:
        name = {**dict(zip(map(str, range(len(outputs))), outputs)), **{k: k for k in outputs}}.get(
            str(output)
        )
        if name is None:
            raise ValueError(
                f"Expected output= to be one of {listed}, or its place, got {output!r}."
            )
        outputs = {name: outputs[name]}
    found = _by_convention(outputs, task)
    if len(found) == 1:
        return found[0]
    if task == DETECTION:
        raise ValueError(
            "Expected a detector that returns 'logits' and 'pred_boxes', as in transformers, or 'boxes', "
            f"'scores' and 'labels', as in torchvision, got {listed}. Wrap it in a model that does, before "
            "any export: docs/models.md has a recipe."
        )
    if task in (None, CLASSIFICATION) and _is_abn([part.shape[1:] for part in outputs.values()]):
        return list(outputs), CLASSIFICATION
    if len(outputs) != 1:
        raise ValueError(
            f"Expected one output to watch, got {listed}. Pass its name or place as output=."
        )
    return list(outputs), None


def _by_convention(outputs: Named, task: str | None) -> list[tuple[list[str], str | None]]:
    """Each reading that the names allow. What is nested deeper, as auxiliary outputs are, is left out."""
    if set(outputs) in ({"out"}, {"out", "aux"}) and outputs["out"].ndim == 4:
        return [(["out"], SEGMENTATION)] * (task in (None, SEGMENTATION))
    prefixes = sorted({name[: name.rfind(".") + 1] for name in outputs}, key=lambda p: p.count("."))
    answers = [
        (prefix, keys)
        for prefix in prefixes
        for keys in _ANSWERS
        if all(prefix + key in outputs for key in keys)
        and not (keys == ("logits",) and prefix + "pred_boxes" in outputs)
    ]
    if task == EMBEDDING or not answers:
        names = [([name], EMBEDDING) for name in _EMBEDDINGS if name in outputs]
        return [*names[: task in (None, EMBEDDING)]]
    return [
        ([prefix + key for key in keys], _ANSWERS[keys][0] if len(_ANSWERS[keys]) == 1 else None)
        for prefix, keys in answers
        if prefix.count(".") == answers[0][0].count(".") and task in (None, *_ANSWERS[keys])
    ]


def _is_abn(shapes: list[tuple[int, ...]]) -> bool:
    """Two sets of class scores, and one map."""
    if [len(shape) for shape in shapes] not in ([1, 1, 2], [1, 1, 3]):
        return False
    return shapes[0] == shapes[1] and (len(shapes[2]) == 2 or 1 in shapes[2])
