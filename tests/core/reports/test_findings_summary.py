import pytest

from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.clinical.lesions import Morphology, Saurin
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Verdict
from wcirs_core.library.timing import ManualTiming
from wcirs_core.reports.findings_summary import summarise_findings, summarise_ulcers

LANDMARKS = Landmarks(gastric=1, duodenal=10, caecal=40)


@pytest.fixture
def read(library, exam):
    library.set_manual_timing(exam, ManualTiming(1))
    read = library.read(exam, "A")
    for label, image_index, decision in (
        ("ulcer", 35, {"size_mm": 8, "morphology": Morphology.EXCAVATED}),
        ("aphtha", 11, {}),
        ("ulcer", 12, {"size_mm": 4, "saurin": Saurin.P1}),
        ("ulcer", 19, {"size_mm": 12, "saurin": Saurin.P2}),
        ("ulcer", 25, {"verdict": Verdict.UNSURE}),
        ("ulcer", 3, {}),
    ):
        lesion = Lesion(label, image_index, image_index, image_index)
        read.add_findings([lesion], **{"verdict": Verdict.CONFIRMED} | decision)
    return read


def test_summarise_findings_lists_confirmed_by_segment(library, exam, read):
    assert summarise_findings(read.findings(), LANDMARKS, library.clock(exam)).splitlines() == [
        "Stomach: ulcer.",
        "Small bowel, first tertile: "
        "ulcer (2 findings, largest estimate 12 mm, highest Saurin grade P2); aphtha.",
        "Small bowel, third tertile: ulcer (excavated, about 8 mm).",
    ]
    assert summarise_findings([], LANDMARKS, library.clock(exam)) == "No finding was confirmed."


def test_summarise_ulcers_groups_confirmed_by_tertile(library, exam, read):
    assert summarise_ulcers(read.findings(), LANDMARKS, library.clock(exam)) == {
        None: "ulcer × 1 (image 4)",
        1: "aphtha × 1 (image 12); ulcer × 2 (images 13, 20)",
        3: "ulcer × 1 (image 36)",
    }
