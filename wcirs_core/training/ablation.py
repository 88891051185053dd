"""The ablation study of Table 8: train each variant with each seed under the same settings."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.domain.architecture import VARIANTS
from wcirs_core.domain.enums import Split
from wcirs_core.errors import DatasetError, InvalidStateError
from wcirs_core.evaluation.boxes import measure_boxes
from wcirs_core.evaluation.scoring import score_frames
from wcirs_core.files import stage_output
from wcirs_core.training.ablation_table import AblationRun, tabulate_runs, write_table_page
from wcirs_core.training.epoch_loop import TrainingProgress
from wcirs_core.training.initial_weights import InitialWeights
from wcirs_core.training.provenance import describe_labels
from wcirs_core.training.recipe import Recipe
from wcirs_core.training.run import train


@dataclass(frozen=True)
class Ablation:
    """A resumable study. Each run is stored in `output_directory` and is never repeated."""

    frames: Sequence[LabelledFrame]
    output_directory: Path
    recipe: Recipe
    initial_weights: InitialWeights | None = None
    device: Device = Device.AUTO

    def run_variants(
        self,
        variants: Sequence[str],
        seed_count: int,
        on_progress: Callable[[TrainingProgress], None] = lambda progress: None,
    ) -> list[AblationRun]:
        """Run the missing combinations, and return every run stored in `output_directory`.

        The outer loop is over seeds, so that an interrupted study still has paired runs.
        """
        if not any(frame.split == Split.TEST for frame in self.frames):
            raise DatasetError("The data has no test split on which to compare the variants.")
        self._claim_directory()
        for seed in range(seed_count):
            for variant in variants:
                name = f"{variant}-seed{seed}"
                record_path = self.output_directory / f"{name}.json"
                if not record_path.exists():
                    model = self._load_or_train_model(name, variant, seed, on_progress)
                    run = AblationRun(
                        variant=variant, seed=seed, figures=self._measure_model(model)
                    )
                    with stage_output(record_path) as staging_path:
                        staging_path.write_text(run.model_dump_json(indent=2), encoding="utf-8")
                write_table_page(self.page_path, tabulate_runs(self._load_runs()), self.recipe)
        return self._load_runs()

    @property
    def page_path(self) -> Path:
        return self.output_directory / "ablation.html"

    def _load_runs(self) -> list[AblationRun]:
        record_paths = sorted(self.output_directory.glob("*-seed*.json"))
        return [
            AblationRun.model_validate_json(record_path.read_bytes())
            for record_path in record_paths
        ]

    def _claim_directory(self) -> None:
        """Record the hash of the settings and labels, or verify it against the recorded one."""
        weights_hash = self.initial_weights.sha256 if self.initial_weights else ""
        description = (
            self.recipe.model_dump_json(exclude_none=True)
            + weights_hash
            + describe_labels(self.frames)
        )
        settings_hash = hashlib.sha256(description.encode()).hexdigest()
        hash_path = self.output_directory / "settings.sha256"
        if not hash_path.exists():
            with stage_output(self.output_directory) as staging_path:
                staging_path.mkdir()
                (staging_path / hash_path.name).write_text(settings_hash)
        elif hash_path.read_text() != settings_hash:
            raise InvalidStateError(
                f"{self.output_directory} holds runs with other settings or data."
            )

    def _load_or_train_model(
        self, name: str, variant: str, seed: int, on_progress: Callable[[TrainingProgress], None]
    ) -> Model:
        path = self.output_directory / f"{name}.wcirs"
        if not path.exists():
            architecture = self.recipe.architecture.model_copy(update={"parts": VARIANTS[variant]})
            recipe = self.recipe.model_copy(update={"architecture": architecture, "seed": seed})
            train(self.frames, path, recipe, self.initial_weights, self.device, on_progress)
        return Model.load(path)

    def _measure_model(self, model: Model) -> dict[str, float]:
        test_frames = [frame for frame in self.frames if frame.split == Split.TEST]
        scored_frames = score_frames(load_detector(model, self.device), test_frames)
        box_metrics = measure_boxes(scored_frames, model.card.thresholds.flag)
        metrics = {"mAP50": box_metrics.map50, "mAP50-95": box_metrics.map50_95}
        for split_metrics in model.card.results:
            if split_metrics.split == Split.TEST:
                metrics[f"AUC on {split_metrics.source}"] = split_metrics.auc
        return {name: value for name, value in metrics.items() if value is not None}
