"""The engine for GPUs. It also runs on a CPU, for validation during training and for tests."""

import threading

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wcirs_core.detection.boxes import MAX_CANDIDATE_CELLS
from wcirs_core.detection.engine import CellPredictions, log_warning
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine.replay import CudaGraphRunner, ForwardFunction
from wcirs_core.detection.torch_engine.resizing import resize_batch
from wcirs_core.errors import ModelFileError
from wcirs_core.network.detector import InferenceNetwork, Network
from wcirs_core.network.folding import fold_batch_norm
from wcirs_core.network.second_stage import SecondStageNetwork, TwoStageNetwork
from wcirs_core.network.weight_packing import unpack_weights


def load_network(model: Model) -> Network:
    """Build the network that the card of `model` describes, and load its weights."""
    if not (model.card.architecture and model.weights):
        raise ModelFileError(f"{model.card.name} came from ONNX, so it has no weights for torch.")
    network = Network(model.card.architecture, len(model.card.classes))
    if model.card.has_context_head:
        network.attach_context_head()
    _load_weights(network, model.weights, model.card.name)
    return network


def load_second_stage(model: Model) -> SecondStageNetwork:
    """Build the second stage that the card of `model` describes, and load its weights."""
    card, data = model.card, model.second_stage_data
    if not (card.second_stage and data):
        raise ModelFileError(f"{card.name} has no second stage.")
    network = SecondStageNetwork(card.second_stage.architecture, card.input_size, len(card.classes))
    _load_weights(network, data.weights, card.name)
    return network


def load_stages(model: Model) -> Network | TwoStageNetwork:
    """Return what an engine runs for `model`: the first stage, or both for `Model.second_stage`."""
    network = load_network(model)
    return TwoStageNetwork(network, load_second_stage(model)) if model.is_second_stage else network


def _load_weights(network: nn.Module, weights: bytes, model_name: str) -> None:
    try:
        network.load_state_dict(unpack_weights(safetensors.torch.load(weights)))
    except (safetensors.SafetensorError, RuntimeError):
        raise ModelFileError(f"The weights of {model_name} do not fit its card.") from None


def is_cuda_available() -> bool:
    return torch.cuda.is_available()


class TorchEngine:
    """Runs a copy of the network, with batch normalisation folded, on a torch device.

    It halves its batch size when memory runs out, and switches from fp16 to fp32 after an overflow.
    """

    def __init__(
        self,
        network: nn.Module,
        device: torch.device | str,
        use_cuda_graph: bool = False,
        input_size: int | None = None,
    ) -> None:
        """Copy `network` to `device`.

        `use_cuda_graph` records a CUDA graph, which suits many batches of one size. If `input_size`
        is given, images are resized to it on the device.
        """
        self._device = torch.device(device)
        self._is_gpu = self._device.type == "cuda"
        self._inference = InferenceNetwork(fold_batch_norm(network)).to(self._device)
        self._use_cuda_graph = use_cuda_graph
        self._input_size = input_size
        self.can_resize = input_size is not None
        self._forward_function: ForwardFunction | None = None
        self._lock = threading.Lock()
        self.name = f"torch on the {'GPU' if self._is_gpu else 'CPU'}"
        self.batch_size = 64 if self._is_gpu else 16
        self.uses_fp16 = self._is_gpu

    def run_batch(self, images: NDArray[np.uint8]) -> CellPredictions:
        pending_images = torch.from_numpy(images)
        if self._is_gpu:
            pending_images = (
                pending_images.pin_memory()
            )  # before the lock, to overlap with inference
        results = []
        with self._lock, torch.inference_mode():
            while len(pending_images):
                if outputs := self._run_chunk(pending_images[: self.batch_size]):
                    results.append(outputs)
                    pending_images = pending_images[len(outputs[0]) :]
                else:
                    self._forward_function = None
                    torch.cuda.empty_cache()
        return CellPredictions(*map(np.concatenate, zip(*results, strict=True)))

    def _run_chunk(self, images: Tensor) -> list[NDArray[np.float32]] | None:
        """Return the outputs, or None if a setting was changed and `images` must be retried."""
        try:
            images = images.to(self._device, non_blocking=True)
            if self._input_size:
                images = resize_batch(images, self._input_size)
            self._forward_function = self._forward_function or self._create_forward_function(images)
            outputs = [output.cpu().numpy() for output in self._forward_function(images)]
        except torch.OutOfMemoryError:
            if self.batch_size == 1:
                raise
            self.batch_size //= 2
            log_warning(f"The GPU is out of memory; retrying with batch_size={self.batch_size}.")
            return None
        if self.uses_fp16 and not all(np.isfinite(output).all() for output in outputs):
            self.uses_fp16 = False
            log_warning("The network overflowed in fp16; continuing in fp32.")
            return None
        return outputs

    def _create_forward_function(self, images: Tensor) -> ForwardFunction:
        if self._use_cuda_graph:
            try:
                shape = (self.batch_size, *images.shape[1:])
                return CudaGraphRunner(self._forward_top_cells, images.new_zeros(shape))
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:  # a persistent device error recurs in eager mode
                cause = str(error).partition("\n")[0]
                log_warning(f"CUDA graph capture failed ({cause}); continuing without a graph.")
        return self._forward_top_cells

    def _forward_top_cells(self, images: Tensor) -> tuple[Tensor, ...]:
        """Run the network and return only the top-scoring cells, to reduce the transfer."""
        # A graph would outlive autocast's cached copies of the weights.
        with torch.autocast(self._device.type, torch.float16, self.uses_fp16, cache_enabled=False):
            boxes, scores, class_scores, *contexts = self._inference(images)
        # topk ranks NaN highest, so an overflow is still detected.
        top_scores, top_indices = scores.topk(min(MAX_CANDIDATE_CELLS, scores.shape[1]))
        return (
            boxes.take_along_dim(top_indices[..., None], 1),
            top_scores,
            class_scores.take_along_dim(top_indices[..., None], 1),
            *contexts,
        )
