"""The Lewis and CECDAI forms, which show their calculation as the reader fills them in."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar

from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from wcirs_app.window.widgets import (
    SPACER,
    ElidedLabel,
    ValueComboBox,
    create_column_layout,
    create_label,
    set_role,
    wrap_layout,
)
from wcirs_core.clinical import scores
from wcirs_core.clinical.scores import Factor, FactorSelection

Score = TypeVar("Score", scores.Lewis, scores.Cecdai)
ScoreRows: TypeAlias = Mapping[str, tuple[Sequence[Factor], FactorSelection]]
"""The factors and the selected choices of each row, by its title."""
_ULCER_ROW_TITLE = "Tertile {}: ulcers"


class ScoreForm(QWidget, Generic[Score]):
    """A grid of factor selections for one score.

    `list_rows` converts a score, or None for the defaults, to rows; `build_score` is its inverse.
    With `is_stacked`, each factor has a line of its own, for choices with long names.
    """

    def __init__(
        self,
        name: str,
        list_rows: Callable[[Score | None], ScoreRows],
        build_score: Callable[[list[FactorSelection]], Score],
        on_change: Callable[[], None],
        definitions: str,
        is_stacked: bool = False,
    ) -> None:
        super().__init__()
        self._build_score: Callable[[list[FactorSelection]], Score] = build_score
        self._list_rows: Callable[[Score | None], ScoreRows] = list_rows
        self._on_change = on_change
        self.include_checkbox = QCheckBox(f"&Include {name} in the report")
        self.include_checkbox.clicked.connect(self._handle_change)
        self.calculation_label = create_label(wrap=True)
        self._combo_rows: list[list[ValueComboBox]] = []
        self._definitions = definitions
        self.definitions_label = create_label(definitions, "muted", wrap=True)
        self.title_labels = {title: ElidedLabel("muted") for title in list_rows(None)}
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        for title, (factors, selection) in list_rows(None).items():
            title_row = grid.rowCount()
            grid.addWidget(self.title_labels[title], title_row, 0, 1, 3)
            self._combo_rows.append(
                [self._create_combo(title, *pair) for pair in zip(factors, selection, strict=True)]
            )
            for column, combo in enumerate(self._combo_rows[-1]):
                if is_stacked:
                    grid.addWidget(create_label(factors[column].name), grid.rowCount(), 0)
                    grid.addWidget(combo, grid.rowCount() - 1, 1, 1, 2)
                else:
                    grid.addWidget(combo, title_row + 1, column)
        self.setLayout(
            create_column_layout(
                self.include_checkbox,
                self.definitions_label,
                wrap_layout(grid),
                self.calculation_label,
                SPACER,
                margin=10,
                spacing=6,
            )
        )
        self.show_notes({}, "")
        self._show_calculation()

    def show_notes(self, row_notes: Mapping[str, str], general_note: str) -> None:
        """Show `row_notes` after the titles that are their keys, and `general_note` above."""
        for title, label in self.title_labels.items():
            label.setText(". ".join(filter(None, (title, row_notes.get(title)))))
            label.setToolTip(label.text())
            set_role(label, "warning" if title in row_notes else "muted")
        self.definitions_label.setText(f"{self._definitions} {general_note}")

    def get_score(self) -> Score | None:
        """Return the score, or None if it is not included in the report."""
        return self._compute_score() if self.include_checkbox.isChecked() else None

    def set_value(self, score: Score | None) -> None:
        """Display `score`. None resets the form and excludes the score from the report."""
        self.include_checkbox.setChecked(score is not None)
        for combos, (_, selection) in zip(
            self._combo_rows, self._list_rows(score).values(), strict=True
        ):
            for combo, value in zip(combos, selection, strict=True):
                combo.set_value(value)
        self._show_calculation()

    def _compute_score(self) -> Score:
        return self._build_score(
            [(a.get_value(), b.get_value(), c.get_value()) for a, b, c in self._combo_rows]
        )

    def _create_combo(self, title: str, factor: Factor, selected_name: str) -> ValueComboBox:
        combo = ValueComboBox(
            {
                name: f"{factor.format_choice(name)} ({points})"
                for name, points in factor.points.items()
            },
            self._handle_selection,
        )
        combo.set_value(selected_name)
        combo.setAccessibleName(f"{title}: {factor.name}")
        combo.setToolTip(factor.name)
        return combo

    def _handle_selection(self, _: str) -> None:
        self.include_checkbox.setChecked(True)
        self._handle_change()

    def _handle_change(self) -> None:
        self._show_calculation()
        self._on_change()

    def _show_calculation(self) -> None:
        self.calculation_label.setText("\n".join(self._compute_score().format_calculation()))


def _list_lewis_rows(saved: scores.Lewis | None) -> ScoreRows:
    score = saved or scores.Lewis()
    rows: dict[str, tuple[Sequence[Factor], FactorSelection]] = {}
    for tertile, (villi, ulcers) in enumerate(zip(score.villi, score.ulcers, strict=True), 1):
        rows[f"Tertile {tertile}: villi"] = scores.VILLI_FACTORS, villi
        rows[_ULCER_ROW_TITLE.format(tertile)] = scores.ULCER_FACTORS, ulcers
    rows["Stenosis"] = scores.STENOSIS_FACTORS, score.stenosis
    return rows


def format_ulcer_notes(ulcers: Mapping[int | None, str]) -> tuple[dict[str, str], str]:
    """Convert the result of `summarise_ulcers` to the arguments of `ScoreForm.show_notes`."""
    row_notes = {
        _ULCER_ROW_TITLE.format(tertile): f"Confirmed: {text}"
        for tertile, text in ulcers.items()
        if tertile
    }
    return row_notes, f"Confirmed, in no tertile: {ulcers[None]}." if None in ulcers else ""


def create_lewis_form(on_change: Callable[[], None]) -> ScoreForm[scores.Lewis]:
    def build_score(selections: list[FactorSelection]) -> scores.Lewis:
        return scores.Lewis(
            (selections[0], selections[2], selections[4]),
            (selections[1], selections[3], selections[5]),
            selections[6],
        )

    return ScoreForm(
        "the Lewis score", _list_lewis_rows, build_score, on_change, scores.LEWIS_DEFINITIONS
    )


def _list_cecdai_rows(saved: scores.Cecdai | None) -> ScoreRows:
    score = saved or scores.Cecdai()
    return {
        f"{half} half": (scores.CECDAI_FACTORS, row)
        for half, row in (("Proximal", score.proximal), ("Distal", score.distal))
    }


def create_cecdai_form(on_change: Callable[[], None]) -> ScoreForm[scores.Cecdai]:
    return ScoreForm(
        "CECDAI",
        _list_cecdai_rows,
        lambda selections: scores.Cecdai(*selections),
        on_change,
        "Each half of the small bowel scores A × B + C.",
        is_stacked=True,
    )
