"""The Lewis score and the Capsule Endoscopy Crohn's Disease Activity Index (CECDAI)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from wcirs_core.errors import InvalidInputError

FactorSelection: TypeAlias = tuple[str, str, str]
"""The reader's choice for each of three factors."""
LEWIS_MILD_THRESHOLD = 135
LEWIS_MODERATE_THRESHOLD = 790


class Factor(NamedTuple):
    """One term of a score. `points` maps each choice to its value."""

    name: str
    points: Mapping[str, int]
    wording: Mapping[str, str] = MappingProxyType({})
    """The displayed text of each choice whose stored name does not define it."""

    def format_choice(self, choice: str) -> str:
        return self.wording.get(choice, choice)


def get_points(factors: Sequence[Factor], selection: FactorSelection) -> list[int]:
    """Return the points of the choice that `selection` makes for each of `factors`."""
    for factor, choice in zip(factors, selection, strict=True):
        if choice not in factor.points:
            raise InvalidInputError(
                f"'{choice}' is not a choice for {factor.name.lower()}; "
                f"expected one of {list(factor.points)}."
            )
    return [factor.points[choice] for factor, choice in zip(factors, selection, strict=True)]


def create_default_selection(factors: Sequence[Factor]) -> FactorSelection:
    """Return the first choice of each factor, which gives a score of 0."""
    first, second, third = (next(iter(factor.points)) for factor in factors)
    return first, second, third


LEWIS_DEFINITIONS = (
    "Ulcers: few is 2 to 7, multiple is 8 or more. Extent: short is up to 10% of the tertile, "
    "long is 11 to 50%, whole is over 50%. The last ulcer factor is the share of the "
    "circumference."
)
VILLI_FACTORS = (
    Factor("Villi", {"normal": 0, "oedematous": 1}),
    Factor("Extent", {"short": 8, "long": 12, "whole tertile": 20}),
    Factor("Pattern", {"single": 1, "patchy": 14, "diffuse": 17}),
)
ULCER_FACTORS = (
    Factor("Ulcers", {"none": 0, "single": 3, "few": 5, "multiple": 10}),
    # Sources disagree on these three values; see docs/clinical.md.
    Factor("Extent", {"short": 5, "long": 10, "whole tertile": 15}),
    Factor("Circumference", {"under a quarter": 9, "up to half": 12, "over half": 18}),
)
STENOSIS_FACTORS = (
    Factor("Stenosis", {"none": 0, "single": 14, "multiple": 20}),
    Factor("Surface", {"not ulcerated": 2, "ulcerated": 24}),
    Factor("Passage", {"traversed": 7, "not traversed": 10}),
)


@dataclass(frozen=True)
class Lewis:
    """The inputs of a Lewis score. `villi` and `ulcers` have one selection per tertile."""

    villi: tuple[FactorSelection, FactorSelection, FactorSelection] = (
        create_default_selection(VILLI_FACTORS),
    ) * 3
    ulcers: tuple[FactorSelection, FactorSelection, FactorSelection] = (
        create_default_selection(ULCER_FACTORS),
    ) * 3
    stenosis: FactorSelection = create_default_selection(STENOSIS_FACTORS)

    def __post_init__(self) -> None:
        self.format_calculation()  # raises InvalidInputError for an unknown choice

    @property
    def tertile_scores(self) -> list[int]:
        return [
            prod(get_points(VILLI_FACTORS, villi)) + prod(get_points(ULCER_FACTORS, ulcers))
            for villi, ulcers in zip(self.villi, self.ulcers, strict=True)
        ]

    @property
    def score(self) -> int:
        return max(self.tertile_scores) + prod(get_points(STENOSIS_FACTORS, self.stenosis))

    @property
    def grade(self) -> str:
        if self.score < LEWIS_MILD_THRESHOLD:
            return "normal or clinically insignificant"
        return "mild" if self.score < LEWIS_MODERATE_THRESHOLD else "moderate to severe"

    def format_calculation(self) -> list[str]:
        """Return the calculation as text: one line per tertile, then the total."""
        tertiles = zip(self.villi, self.ulcers, self.tertile_scores, strict=True)
        lines = [
            f"Tertile {tertile_number}: villi {_format_product(VILLI_FACTORS, villi)} + "
            f"ulcers {_format_product(ULCER_FACTORS, ulcers)} = {score:,}"
            for tertile_number, (villi, ulcers, score) in enumerate(tertiles, 1)
        ]
        stenosis = _format_product(STENOSIS_FACTORS, self.stenosis)
        return [
            *lines,
            f"Worst tertile {max(self.tertile_scores):,} + stenosis {stenosis} "
            f"= {self.score:,} ({self.grade})",
        ]


def _format_product(factors: tuple[Factor, ...], selection: FactorSelection) -> str:
    points = get_points(factors, selection)
    return " × ".join(map(str, points)) if points[0] else "0"


CECDAI_FACTORS = (
    Factor(
        "Inflammation (A)",
        {
            "none": 0,
            "mild oedema or hyperaemia": 1,
            "severe oedema or hyperaemia": 2,
            "ulcer under 5 mm": 3,
            "ulcer of 5 to 20 mm": 4,
            "ulcer over 20 mm": 5,
        },
        {
            "mild oedema or hyperaemia": "mild to moderate oedema, hyperaemia or denudation",
            "severe oedema or hyperaemia": "severe oedema, hyperaemia or denudation",
        },
    ),
    Factor("Extent (B)", {"none": 0, "focal": 1, "patchy": 2, "diffuse": 3}),
    Factor("Stricture (C)", {"none": 0, "one, passed": 1, "several, passed": 2, "obstruction": 3}),
)


@dataclass(frozen=True)
class Cecdai:
    """The inputs of a CECDAI score, for the proximal and distal halves of the small bowel."""

    proximal: FactorSelection = create_default_selection(CECDAI_FACTORS)
    distal: FactorSelection = create_default_selection(CECDAI_FACTORS)

    def __post_init__(self) -> None:
        self.format_calculation()  # raises InvalidInputError for an unknown choice

    @property
    def score(self) -> int:
        return sum(a * b + c for a, b, c in self._list_segment_points())

    def format_calculation(self) -> list[str]:
        """Return the calculation as one line of text."""
        proximal, distal = (f"({a} × {b} + {c})" for a, b, c in self._list_segment_points())
        return [f"Proximal {proximal} + distal {distal} = {self.score}"]

    def _list_segment_points(self) -> list[list[int]]:
        return [get_points(CECDAI_FACTORS, self.proximal), get_points(CECDAI_FACTORS, self.distal)]


def parse_lewis(text: str) -> Lewis:
    """Parse seven products: villi and ulcers for each tertile, then stenosis. "0" means none."""
    rows = _parse_selections(text, [VILLI_FACTORS, ULCER_FACTORS] * 3 + [STENOSIS_FACTORS])
    return Lewis((rows[0], rows[2], rows[4]), (rows[1], rows[3], rows[5]), rows[6])


def parse_cecdai(text: str) -> Cecdai:
    """Parse the points of the proximal and the distal half, such as "3x2+0,4x3+1"."""
    return Cecdai(*_parse_selections(text, [CECDAI_FACTORS] * 2))


def _parse_selections(text: str, rows: Sequence[Sequence[Factor]]) -> list[FactorSelection]:
    terms = re.split("[,;]", text)
    if len(terms) != len(rows):
        raise InvalidInputError(
            f"Expected {len(rows)} terms separated by commas; '{text}' has {len(terms)}."
        )
    return [_parse_selection(term, factors) for term, factors in zip(terms, rows, strict=True)]


def _parse_selection(term: str, factors: Sequence[Factor]) -> FactorSelection:
    values = [value.strip() for value in re.split("[xX×*+]", term)]
    if values == ["0"]:
        return create_default_selection(factors)
    if len(values) != len(factors):
        raise InvalidInputError(
            f"Expected 0 or the points of {len(factors)} factors; got '{term}'."
        )
    choices = []
    for factor, value in zip(factors, values, strict=True):
        choices_by_points = {str(points): choice for choice, points in factor.points.items()}
        if value not in choices_by_points:
            raise InvalidInputError(
                f"In '{term}', {factor.name} must be one of {', '.join(choices_by_points)}; "
                f"got '{value}'."
            )
        choices.append(choices_by_points[value])
    first, second, third = choices
    return first, second, third
