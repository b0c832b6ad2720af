"""Loads the models that can be imported. No file's or repository's own code is ever run."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from torch import Tensor, nn

from callosity.engine.arrays import Vector
from callosity.engine.bundles.manifest import Interpolation, Resizing
from callosity.engine.errors import CallosityError, MissingExtraError, UsageError
from callosity.engine.geometry import Size
from callosity.export.importing import miewid
from callosity.export.importing.graph import from_onnx
from callosity.export.importing.original import Inputs, Original, Preprocessing, Source, Stated
from callosity.export.onnx_file import as_onnx

_TIMM = "timm:"
_KERNELS: dict[str, Interpolation] = {"bilinear": "pillow-bilinear", "bicubic": "pillow-bicubic"}
_SAY_HOW = "say how it is run with --size and --resize"


class Embedder(nn.Module):
    """Any model, with the part of its answer that is the embedding."""

    def __init__(self, model: nn.Module, embed: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self._embed = model, embed

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        return {"embedding": self._embed(self.model, inputs).flatten(1)}


def load(source: Source) -> Original:
    """Raises `UsageError`."""
    try:
        return _load(source)
    except CallosityError:
        raise
    except Exception as error:  # each library has exception types of its own
        raise UsageError(f"{source.model} cannot be imported: {summary(error)}") from error


def summary(error: Exception) -> str:
    """PyTorch's messages can list every tensor of a model."""
    return " ".join(str(error).split())[:300] or repr(error)


def _load(source: Source) -> Original:
    name, path = source.model, Path(source.model)
    if name.startswith(_TIMM):
        return _from_timm(name.removeprefix(_TIMM), source)
    if source.weights:
        raise UsageError("--weights is for a model that is named as timm:ARCHITECTURE")
    if path.is_file():
        is_onnx = path.suffix.lower() == ".onnx"
        return from_onnx(path, source) if is_onnx else _from_miewid(path, source)
    if not path.is_dir() and (len(path.parts) != 2 or path.suffix in {".onnx", *miewid.SUFFIXES}):
        raise UsageError(
            f"there is no file or folder {name}, and it is not OWNER/MODEL or timm:NAME"
        )
    config = json.loads(_file(name, "config.json").read_bytes())
    if "miewid" in str(config.get("model_type")).lower():
        return _from_miewid(_file(name, "model.safetensors"), source)
    if "model_type" in config:
        return _from_transformers(source)
    return _from_timm(f"local-dir:{name}" if path.is_dir() else f"hf-hub:{name}", source)


def _file(model: str, name: str) -> Path:
    """Of a folder or a repository."""
    return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))


def _from_miewid(path: Path, source: Source) -> Original:
    model = miewid.load(path, source.backbone)
    return _in_torch(Embedder(model, nn.Module.__call__), source.stated.preprocessing(miewid.SIZE))


def _from_timm(name: str, source: Source) -> Original:
    model: Any = timm.create_model(name, pretrained=source.weights is None, num_classes=0)
    if source.weights:
        # What is left over is the classifier that it was trained with.
        missing, _ = model.load_state_dict(miewid.read_weights(source.weights), strict=False)
        if missing:
            raise UsageError(f"{source.weights} is not for {name}: it lacks {missing[0]}")
    config = timm.data.resolve_model_data_config(model)  # type: ignore[attr-defined, no-untyped-call]
    size = Size(*config["input_size"][:0:-1])
    mean, std = tuple(config["mean"]), tuple(config["std"])
    if source.stated != Stated():
        preprocessing = source.stated.preprocessing(size, mean, std)
    else:
        resizing = Resizing(
            size=Size(*(int(side / config["crop_pct"]) for side in size)),
            interpolation=_pillow(config["interpolation"]),
            keep_shape=config["crop_mode"] != "squash",
            round_margins=True,
        )
        own: Any = timm.data.create_transform(**config)  # type: ignore[attr-defined]
        preprocessing = Preprocessing(
            size, resizing, mean, std, lambda chip: own(Image.fromarray(chip)).numpy()
        )
    return _in_torch(Embedder(model, nn.Module.__call__), preprocessing)


def _from_transformers(source: Source) -> Original:
    if find_spec("transformers") is None:
        raise MissingExtraError("Importing a Hugging Face model", "import")
    from transformers import AutoImageProcessor, AutoModel

    model, loading = AutoModel.from_pretrained(
        source.model,
        trust_remote_code=False,
        weights_only=True,
        dtype=torch.float32,
        output_loading_info=True,
    )
    missing = sorted(loading["missing_keys"])  # these were given random values
    if needed := [key for key in missing if not key.startswith("pooler.")]:
        raise UsageError(f"{source.model} has no weights for {needed[0]}")
    processor = AutoImageProcessor.from_pretrained(source.model, trust_remote_code=False)
    embedder = Embedder(model, partial(_pooled, has_pooler=not missing))
    return _in_torch(embedder, _of_processor(processor, source.stated))


def _pooled(model: Any, inputs: Tensor, *, has_pooler: bool) -> Tensor:
    """The model's own summary of an image, or else its class token."""
    out = getattr(model, "get_image_features", model)(pixel_values=inputs)
    vectors: Tensor | None = out.get("pooler_output") if has_pooler else None
    return out["last_hidden_state"][:, 0] if vectors is None else vectors


def _of_processor(processor: Any, stated: Stated) -> Preprocessing:
    config = processor.to_dict()
    size = resized = _sides(config["size"])
    keep_shape = bool(config["size"].get("shortest_edge"))
    if config.get("do_center_crop"):
        size = _sides(config["crop_size"])
    elif keep_shape and config.get("crop_pct"):  # as ConvNeXt's, which stretches from 384 px on
        keep_shape = size.width < 384
        resized = Size(*(int(side / config["crop_pct"]) for side in size)) if keep_shape else size
    mean, std = tuple(config["image_mean"]), tuple(config["image_std"])
    if not config.get("do_normalize", True):
        mean, std = (0, 0, 0), (1, 1, 1)
    if stated != Stated():
        return stated.preprocessing(size, mean, std)
    interpolation = _pillow(Image.Resampling(config["resample"]).name.lower())

    def run(chip: Any) -> Inputs:
        made = processor(Image.fromarray(chip), return_tensors="pt")
        return np.asarray(made["pixel_values"][0])

    resizing = Resizing(size=resized, interpolation=interpolation, keep_shape=keep_shape)
    return Preprocessing(size, resizing, mean, std, run)


def _sides(size: Mapping[str, int]) -> Size:
    return Size(*(size.get(side) or size["shortest_edge"] for side in Size._fields))


def _pillow(kernel: str) -> Interpolation:
    if kernel not in _KERNELS:
        raise UsageError(f"the model resizes by '{kernel}', which the engine cannot: {_SAY_HOW}")
    return _KERNELS[kernel]


def _in_torch(embedder: Embedder, preprocessing: Preprocessing) -> Original:
    embedder.eval()

    def network(inputs: Inputs) -> Vector:
        with torch.no_grad():
            return np.asarray(embedder(torch.from_numpy(inputs))["embedding"])

    example = np.zeros((3, 3, *preprocessing.size[::-1]), np.float32)
    return Original(preprocessing, network, partial(as_onnx, embedder, example))
