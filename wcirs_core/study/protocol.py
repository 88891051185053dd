"""A study's protocol: who reads which cases, in which arm and order, with which model."""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Literal, TypeVar
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, Field

from wcirs_core.domain.enums import Arm
from wcirs_core.domain.model_card import ModelCard, UnitInterval
from wcirs_core.errors import NotFoundError
from wcirs_core.formatting import format_count
from wcirs_core.study.plan import Plan, StudyDesign
from wcirs_core.study.ranges import ImageRanges

Value = TypeVar("Value", str, int)


class Case(BaseModel, frozen=True):
    """An exam without the images that the coordinator has left out."""

    code: str
    exam: int
    exam_images: int
    left_out: ImageRanges

    def get_included_indices(self) -> NDArray[np.intp]:
        """Return the index in the exam of each image of the case."""
        is_included = np.ones(self.exam_images, np.bool_)
        for first, last in self.left_out:
            is_included[first : last + 1] = False
        return np.flatnonzero(is_included)

    def get_exam_index(self, image_index: int) -> int:
        """Return the index in the exam of the case's image `image_index`."""
        for first, last in self.left_out:  # sorted and disjoint
            if first <= image_index:
                image_index += last + 1 - first
        return image_index

    def compute_cut_mask(self, exam_cuts: Collection[int]) -> NDArray[np.bool_]:
        """Return, for each image of the case, whether a cut or an excluded range precedes it."""
        included_indices = self.get_included_indices()
        return np.asarray(
            np.isin(included_indices, list(exam_cuts)) | (np.diff(included_indices, prepend=-2) > 1)
        )

    @property
    def image_count(self) -> int:
        return self.exam_images - sum(last + 1 - first for first, last in self.left_out)


class Assignment(BaseModel, frozen=True):
    """One reader's round in one arm. It is distributed as one package."""

    uuid: UUID
    reader: str
    arm: Arm
    round: int
    order: tuple[int, ...]
    """Indices into the protocol's cases."""
    key: Annotated[str | None, Field(repr=False)] = None
    """The secret that authenticates the results. None in a study of format version 1."""


def _remove_provenance(card: ModelCard) -> ModelCard:
    """Drop the training details, which can name local directories: the card goes to other sites."""
    return card.model_copy(update={"training": {}, "data": (), "results": ()})


class FrozenModel(BaseModel, frozen=True):
    """The model and threshold that produced the proposals of a study."""

    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    card: Annotated[ModelCard, AfterValidator(_remove_provenance)]
    threshold: UnitInterval


class Protocol(BaseModel, frozen=True):
    format: Literal[1, 2] = 2
    """Version 2 adds `Plan.margin` and `Assignment.key`."""
    uuid: UUID
    plan: Plan
    model: FrozenModel
    cases: tuple[Case, ...]
    assignments: tuple[Assignment, ...]

    def get_assigned_case(self, assignment: Assignment, position: int) -> Case:
        return self.cases[assignment.order[position]]

    def get_case(self, code: str) -> Case:
        """Return the case with `code`, in any letter case and with any number of leading zeros."""
        number = re.sub("^C?0*", "", code.strip().upper())
        for case in self.cases:
            if case.code.lstrip("C0") == number:
                return case
        raise NotFoundError(f"{self.plan.name} has no case '{code}'.")

    def format_rows(self) -> list[tuple[str, str]]:
        """Return the protocol as (heading, text) rows that hold no patient data."""
        plan, model = self.plan, self.model
        image_count = sum(case.image_count for case in self.cases)
        excluded_count = sum(case.exam_images for case in self.cases) - image_count
        washout = f", with a washout of {format_count(plan.washout_days, 'day')}"
        size = f"{format_count(image_count, 'image')} ({excluded_count:,} left out)"
        stages = ", both stages" if model.card.second_stage else ""
        return [
            ("Cases", f"{len(self.cases):,}, with {size}"),
            ("Readers", "; ".join(plan.readers)),
            (
                "Design",
                plan.design.description.capitalize() + washout * (len(plan.design.arms) > 1),
            ),
            *([("Margin", f"{plan.margin:g} points of sensitivity")] if plan.margin else []),
            ("Seed", str(plan.seed)),
            (
                "Matching",
                f"Findings up to {format_count(plan.tolerance, 'image')} apart are one lesion",
            ),
            ("Model", f"{model.card.name}{stages}, threshold {model.threshold:.3f}"),
            ("Model SHA-256", model.sha256),
        ]


def create_assignments(plan: Plan, case_count: int) -> tuple[Assignment, ...]:
    """Return each reader's rounds, with arm and case order randomised by `plan.seed`."""
    shuffled_readers = _shuffle_by_hash(plan.readers, plan.seed, "arms")
    aided_first: Sequence[str] = (
        shuffled_readers[1::2] if plan.design is StudyDesign.CROSSOVER else ()
    )
    return tuple(
        Assignment(
            uuid=uuid4(),
            reader=reader,
            arm=arm,
            round=round_number,
            order=_shuffle_by_hash(range(case_count), plan.seed, f"{reader}/{arm}"),
            key=secrets.token_hex(32),
        )
        for reader in plan.readers
        for round_number, arm in enumerate(
            plan.design.arms[:: -1 if reader in aided_first else 1], 1
        )
    )


def _shuffle_by_hash(values: Iterable[Value], seed: int, purpose: str) -> tuple[Value, ...]:
    """Sort `values` by hash, so that the order is the same in any Python or NumPy version."""
    return tuple(
        sorted(
            values, key=lambda value: hashlib.sha256(f"{seed}/{purpose}/{value}".encode()).digest()
        )
    )
