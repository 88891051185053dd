import json
from dataclasses import replace

import pytest

from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
from wcirs_core.clinical.lesions import DATASET_LABELS, Morphology
from wcirs_core.errors import InvalidInputError
from wcirs_core.library import Verdict
from wcirs_core.library.audit import audit_trail
from wcirs_core.reports.annotations import export_annotations
from wcirs_core.reports.export_format import ExportFormat


def test_read_stores_and_audits_size_and_morphology(library, exam):
    read = library.read(exam, "A")
    read.save_findings(
        [read.findings()[0].revise_decision(size_mm=8, morphology=Morphology.SESSILE)]
    )
    assert read.findings()[0].decision.format_appearance() == "sessile, about 8 mm"
    changes = {(event.field, event.after) for event in audit_trail(library, exam)}
    assert changes >= {("size in mm", "8"), ("morphology", "sessile")}


@pytest.mark.parametrize("size_mm", [0, -3, 201])
def test_decision_rejects_size_out_of_range(library, exam, size_mm):
    with pytest.raises(InvalidInputError, match=f"got {size_mm}"):
        library.read(exam, "A").findings()[0].revise_decision(size_mm=size_mm)


def test_bookmarks_are_sorted_replaced_and_audited(library, exam):
    read, bookmarks = library.read(exam, "A"), Bookmarks()
    for bookmark in Bookmark(30, "Valve"), Bookmark(2, "Papilla"), Bookmark(30, " Fold ", False):
        read.save_entry(bookmarks := bookmarks.add_bookmark(bookmark))
    stored = read.get_entry(Bookmarks)
    assert stored.items == (Bookmark(2, "Papilla"), Bookmark(30, "Fold", False))
    assert stored.reported == [Bookmark(2, "Papilla")]
    event = audit_trail(library, exam)[-1]
    assert event[-3:] == ("image 31", "Valve", "Fold (not in the report)")


@pytest.mark.parametrize("bookmark", [Bookmark(60, "a"), Bookmark(-1, "a"), Bookmark(3, " ")])
def test_read_rejects_invalid_bookmark(library, exam, bookmark):
    read = library.read(exam, "A")
    with pytest.raises(InvalidInputError):
        read.save_entry(Bookmarks().add_bookmark(bookmark))
    assert read.get_entry(Bookmarks) == Bookmarks()


def test_export_omits_bookmarks_and_maps_further_labels(library, exam, tmp_path):
    read = library.read(exam, "A")
    read.save_entry(Bookmarks((Bookmark(30, "Papilla"),)))
    labels = "aphtha", "mass or tumour", "Anastomosis"
    read.save_findings(
        [
            finding.revise_decision(
                verdict=Verdict.CONFIRMED, lesion=replace(finding.lesion, label=label)
            )
            for finding, label in zip(read.findings(), labels, strict=False)
        ]
    )
    export_annotations(library, [exam], tmp_path / "export", ExportFormat.COCO)
    document = json.loads((tmp_path / "export" / "annotations.json").read_text())
    image_numbers = {image["id"]: int(image["file_name"][-10:-4]) for image in document["images"]}
    assert {
        image_numbers[annotation["image_id"]]: DATASET_LABELS[annotation["category_id"] - 1]
        for annotation in document["annotations"]
    } == dict.fromkeys((6, 7, 8, 9), "erosion") | dict.fromkeys((21, 41, 44), "other")
    assert document["partial_images"] == []
