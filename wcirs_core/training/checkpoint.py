"""Store a run's state between epochs as safetensors and JSON, because torch.save uses pickle."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from pydantic import TypeAdapter
from torch import Tensor, nn
from torch.optim import Optimizer

from wcirs_core.errors import InvalidStateError, ModelFileError
from wcirs_core.files import stage_output
from wcirs_core.training.curves import EpochRecord

_HISTORY = TypeAdapter(list[EpochRecord])


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run_hash: str
    """Identifies the recipe and data, so that no other run resumes from this one."""

    def save_state(
        self, modules: nn.Module, optimizer: Optimizer, history: list[EpochRecord]
    ) -> None:
        """Replace the checkpoint atomically. `history` has one record per completed epoch."""
        tensors = {f"module/{name}": value for name, value in modules.state_dict().items()}
        scalars: dict[str, Any] = {}
        for index, state in optimizer.state_dict()["state"].items():
            for name, value in state.items():
                (tensors if isinstance(value, Tensor) else scalars)[f"{index}/{name}"] = value
        metadata = {
            "run": self.run_hash,
            "history": _HISTORY.dump_json(history).decode(),
            "optimizer": json.dumps(scalars),
        }
        with stage_output(self.path, replace=True) as staging_path:
            contiguous_tensors = {name: value.contiguous() for name, value in tensors.items()}
            safetensors.torch.save_file(contiguous_tensors, staging_path, metadata)

    def require_same_run(self) -> None:
        """Raise if the file is corrupt or from another run. Call this before any slow work."""
        if self.path.exists():
            self._read_metadata()

    def restore_state(self, modules: nn.Module, optimizer: Optimizer) -> list[EpochRecord]:
        """Load the state in place and return the completed epochs; none if there is no file."""
        if not self.path.exists():
            return []
        metadata, tensors = self._read_metadata(), safetensors.torch.load_file(self.path)
        states: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in (tensors | json.loads(metadata["optimizer"])).items():
            prefix, name = key.split("/")
            states[prefix][name] = value
        modules.load_state_dict(states.pop("module"))
        state = {int(index): values for index, values in states.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return _HISTORY.validate_json(metadata["history"])

    def _read_metadata(self) -> dict[str, str]:
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                metadata: dict[str, str] = file.metadata() or {}
        except safetensors.SafetensorError:
            raise ModelFileError(f"{self.path} is damaged; remove it to start again.") from None
        if metadata.get("run") != self.run_hash:
            raise InvalidStateError(
                f"{self.path} is from a run with other settings or data; remove it to start again."
            )
        return metadata
