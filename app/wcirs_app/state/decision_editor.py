"""A reader's edits to findings. Each edit is stored before it is shown, and can be undone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from wcirs_app.state.exam_state import ExamState
from wcirs_app.state.undo_stack import UndoCommand
from wcirs_core.clinical.lesions import Morphology, Saurin
from wcirs_core.domain.lesion import Lesion, merge_lesions
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.formatting import format_count, format_image_range, format_sentence_case
from wcirs_core.library import Finding, Verdict
from wcirs_core.pixels import Box

AskReader: TypeAlias = Callable[[str, Mapping[str, Callable[[], object]]], object]
"""Shows a question with labelled callbacks, and calls the one that the reader selects, if any."""


def format_findings(findings: Sequence[Finding]) -> str:
    """Identify one finding by its label and best image, and several by their count."""
    if len(findings) != 1:
        return format_count(len(findings), "finding")
    lesion = findings[0].lesion
    return f"{lesion.label} on {format_image_range(lesion.best, lesion.best)}"


def _is_decision_replaced(before: Finding, after: Finding) -> bool:
    is_same = (before.verdict, before.lesion.label) == (after.verdict, after.lesion.label)
    return before.verdict is not None and not is_same


class DecisionEditor:
    def __init__(self, exam_state: ExamState, ask_reader: AskReader | None = None) -> None:
        """Without `ask_reader`, the decisions of a selection are replaced without a question."""
        self._exam_state = exam_state
        self._finding_list = exam_state.finding_list
        self._ask_reader = ask_reader

    def set_verdict(self, verdict: Verdict) -> None:
        """Give the selection `verdict`. Unless it clears, advance to the next undecided finding."""
        self._decide_selection(
            lambda finding: finding.revise_decision(verdict=verdict),
            "marked unsure" if verdict is Verdict.UNSURE else verdict,
            should_advance=verdict is not Verdict.CLEARED,
        )

    def set_label(self, label: str) -> None:
        """Confirm the selection as `label` and advance to the next undecided finding."""
        self._decide_selection(
            lambda finding: finding.revise_decision(
                verdict=Verdict.CONFIRMED, lesion=replace(finding.lesion, label=label)
            ),
            f"confirmed as {label}",
            should_advance=True,
        )

    def set_grade(self, saurin: Saurin | None) -> None:
        """Grade the annotation targets: the findings just decided, or else the selection."""
        targets = self._finding_list.annotation_targets
        outcome = f"graded {saurin}" if saurin else "left without a grade"

        def apply_grade() -> None:
            revised = [
                finding.revise_decision(saurin=saurin) for finding in self._reload_findings(targets)
            ]
            self._save_revisions(revised, outcome, is_annotation=True)

        # The panel shows the grade of the last target, so replacing that grade needs no question.
        shown_grade = targets[-1].decision.saurin if targets else None
        replaced_count = sum(
            finding.decision.saurin not in (None, saurin, shown_grade) for finding in targets
        )
        self._confirm_replacement(
            replaced_count, "earlier grade", len(targets), {"Replace &all": apply_grade}
        )

    def select_next_grade(self) -> None:
        """Cycle the annotation targets through the Saurin grades and then no grade."""
        grades = [None, *Saurin, None]
        targets = self._finding_list.annotation_targets
        self.set_grade(grades[grades.index(targets[-1].decision.saurin if targets else None) + 1])

    def set_comment(self, finding_id: int, text: str) -> None:
        finding = self._finding_list.findings.get(finding_id)
        if finding and finding.decision.comment != text.strip():
            self._save_revisions(
                [finding.revise_decision(comment=text.strip())], "commented on", is_annotation=True
            )

    def set_appearance(
        self, finding_id: int, size_mm: int | None, morphology: Morphology | None
    ) -> None:
        self._exam_state.reload_exam()
        if (finding := self._finding_list.findings.get(finding_id)) is None:
            raise InvalidStateError(f"Finding {finding_id} is no longer part of this read.")
        revised = finding.revise_decision(size_mm=size_mm, morphology=morphology)
        if revised != finding:
            appearance = revised.decision.format_appearance()
            outcome = f"described as {appearance}" if appearance else "left without a size or form"
            self._save_revisions([revised], outcome, is_annotation=True)

    def set_boxes(self, finding: Finding, image_index: int, boxes: Sequence[Box]) -> None:
        """Replace the boxes of `finding` on `image_index` with `boxes`, rounded."""
        lesion = finding.lesion.replace_boxes(image_index, [box.round_corners() for box in boxes])
        self._save_revisions([finding.revise_decision(lesion=lesion)], "given other boxes")

    def set_best_image(self) -> None:
        """Make the current image represent the finding in the gallery and the report."""
        image_index = self._exam_state.cursor.image_index
        revised = [
            finding.revise_decision(lesion=replace(finding.lesion, best=image_index))
            for finding in self._finding_list.selection[-1:]
        ]
        self._save_revisions(revised, f"shown by image {image_index + 1:,}")

    def add_box(self, image_index: int, box: Box) -> None:
        """Add `box` to the current finding if it has none on this image, or add a finding."""
        current = self._finding_list.current_finding
        if (
            current
            and self._exam_state.navigator.is_finding_on(current, image_index)
            and not current.lesion.get_boxes(image_index)
        ):
            self.set_boxes(current, image_index, [box])
        else:
            self.add_finding(image_index, [box.round_corners()])

    def add_finding(self, image_index: int, boxes: Sequence[Box] = ()) -> None:
        """Add a confirmed finding labelled "other", keeping the position in the list."""
        lesion = Lesion("other", image_index, image_index, image_index).replace_boxes(
            image_index, boxes
        )
        last_opened_id = self._finding_list.last_opened_id
        self._replace_findings([], [lesion], "lesion added", verdict=Verdict.CONFIRMED)
        self._finding_list.last_opened_id = last_opened_id
        self._exam_state.message_posted.emit("Lesion added. Name it with a number key or L.")

    def merge_findings(self) -> None:
        """Merge the selection into one finding, which keeps a verdict only if all share it."""
        # Reversed, because the first finding supplies the label and the best image.
        findings = self._finding_list.selection[::-1]
        if len(findings) < 2:
            raise InvalidStateError(
                f"Merging needs at least 2 findings, and the selection has {len(findings)}; "
                "select more with Shift and the arrow keys."
            )
        camera_names = {
            self._exam_state.cameras.get_name(finding.lesion.best) for finding in findings
        }
        if len(camera_names) > 1:
            names = ", ".join(sorted(map(str, camera_names)))
            raise InvalidInputError(f"Findings of different cameras cannot be merged: {names}.")
        decisions = [finding.decision for finding in findings]
        verdicts = {decision.verdict for decision in decisions}
        verdict = verdicts.pop() if len(verdicts) == 1 else Verdict.CLEARED
        lesion = merge_lesions([finding.lesion for finding in findings])
        apply_merge = partial(
            self._replace_findings,
            findings,
            [lesion],
            f"{len(findings):,} findings merged",
            verdict=verdict,
            saurin=max(
                (decision.saurin for decision in decisions if decision.saurin), default=None
            ),
            size_mm=max(filter(None, (decision.size_mm for decision in decisions)), default=None),
            morphology=next(filter(None, (decision.morphology for decision in decisions)), None),
            comment=" ".join(
                dict.fromkeys(decision.comment for decision in decisions if decision.comment)
            ),
        )
        merged = findings[0].revise_decision(verdict=verdict, lesion=lesion)
        replaced_count = sum(_is_decision_replaced(finding, merged) for finding in findings)
        self._confirm_replacement(
            replaced_count, "earlier decision", len(findings), {"Merge &anyway": apply_merge}
        )

    def split_finding(self) -> None:
        """Split the current finding so that its second part starts at the current image."""
        for finding in self._finding_list.selection[-1:]:
            decision = vars(finding.decision).copy()
            parts = decision.pop("lesion").split_at_image(self._exam_state.cursor.image_index)
            self._replace_findings([finding], parts, "finding split", **decision)

    def _decide_selection(
        self, revise_finding: Callable[[Finding], Finding], outcome: str, should_advance: bool
    ) -> None:
        def apply_decision(findings: Sequence[Finding]) -> None:
            self._save_revisions(
                list(map(revise_finding, self._reload_findings(findings))), outcome, should_advance
            )

        selection = self._finding_list.selection
        answers = {"Replace &all": partial(apply_decision, selection)}
        undecided = [finding for finding in selection if finding.verdict is None]
        if undecided and should_advance:
            answers["O&nly the undecided"] = partial(apply_decision, undecided)
        replaced_count = sum(
            _is_decision_replaced(finding, revise_finding(finding)) for finding in selection
        )
        self._confirm_replacement(replaced_count, "earlier decision", len(selection), answers)

    def _confirm_replacement(
        self,
        replaced_count: int,
        noun: str,
        target_count: int,
        answers: Mapping[str, Callable[[], object]],
    ) -> None:
        """Call the first of `answers`, or ask if several targets would lose earlier work."""
        if self._ask_reader and replaced_count and target_count > 1:
            question = (
                f"This changes {target_count:,} findings and replaces "
                f"{format_count(replaced_count, noun)}. Continue?"
            )
            self._ask_reader(question, answers)
        else:
            next(iter(answers.values()))()

    def _reload_findings(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the stored state of `findings`, which another process may have changed."""
        self._exam_state.reload_exam()
        return list(
            filter(None, (self._finding_list.findings.get(finding.id) for finding in findings))
        )

    def _save_revisions(
        self,
        revised: Sequence[Finding],
        outcome: str,
        should_advance: bool = False,
        is_annotation: bool = False,
    ) -> None:
        """Store `revised` as one undoable command, described by the verb phrase `outcome`.

        With `is_annotation`, the edit is a grade or comment and keeps the annotation targets.
        """
        if not revised:
            self._exam_state.message_posted.emit(
                "No finding is selected. The down arrow goes to the next one."
            )
            return
        originals = [self._finding_list.findings[finding.id] for finding in revised]
        next_undecided = self._finding_list.find_next_undecided()
        is_from_list = self._finding_list.last_opened_id in {
            finding.id for finding in self._finding_list.selection[-1:]
        }
        self._finding_list.update_findings(self._exam_state.read.save_findings(revised))
        subject = format_findings(originals)
        overruled_count = sum(
            old.verdict not in (None, new.verdict)
            for old, new in zip(originals, revised, strict=True)
        )
        description = f"{subject} {outcome}" + (
            f", changing {format_count(overruled_count, 'earlier decision')}"
            if overruled_count
            else ""
        )
        self._record_command(
            UndoCommand(
                description,
                partial(self._restore_revisions, originals),
                partial(self._restore_revisions, revised),
            )
        )
        # A finding selected by playback, not from the list, leaves the cursor where it is.
        if should_advance and is_from_list:
            self._exam_state.navigator.go_to_finding(next_undecided)
            if next_undecided is None and not self._finding_list.has_listed_undecided():
                self._exam_state.message_posted.emit(
                    f"{format_sentence_case(description)}. No undecided finding is listed."
                )
        if not is_annotation:
            self._finding_list.set_just_decided(
                [finding.id for finding in revised if should_advance]
            )

    def _restore_revisions(self, findings: Sequence[Finding]) -> None:
        self._show_findings(self._exam_state.read.save_findings(findings))

    def _replace_findings(
        self,
        old_findings: Sequence[Finding],
        lesions: Sequence[Lesion],
        description: str,
        **decision: Any,
    ) -> None:
        """Withdraw `old_findings` and add a finding per lesion, as one undoable command."""
        new_findings = self._exam_state.read.add_findings(lesions, old_findings, **decision)
        self._show_findings(new_findings, old_findings)
        self._record_command(
            UndoCommand(
                description,
                partial(self._swap_findings, new_findings, old_findings),
                partial(self._swap_findings, old_findings, new_findings),
            )
        )

    def _swap_findings(
        self, old_findings: Sequence[Finding], new_findings: Sequence[Finding]
    ) -> None:
        self._exam_state.read.withdraw_findings(
            [finding.id for finding in old_findings],
            restored_ids=[finding.id for finding in new_findings],
        )
        self._show_findings(new_findings, old_findings)

    def _show_findings(self, findings: Sequence[Finding], removed: Sequence[Finding] = ()) -> None:
        self._finding_list.update_findings(findings, [finding.id for finding in removed])
        self._exam_state.navigator.go_to_finding(findings[-1] if findings else None)

    def _record_command(self, command: UndoCommand) -> None:
        self._exam_state.undo_stack.record_command(command)
        self._exam_state.message_posted.emit(f"{format_sentence_case(command.description)}.")
