from hypothesis import given
from hypothesis import strategies as st

from wcirs_core.detection.grouping import MAX_GAP_IMAGES, MAX_RUN_IMAGES, Grouper
from wcirs_core.domain.lesion import Detection
from wcirs_core.pixels import Box

DETECTIONS_BY_IMAGE = st.dictionaries(
    st.integers(0, 120), st.tuples(st.sampled_from("ab"), st.floats(0, 1))
)


def group_detections(
    scored_labels, cuts=(), image_count=121, get_box=lambda image_index: Box(0, 0, 1, 1)
):
    grouper, proposals = Grouper(0.5), []
    for image_index in range(image_count):
        detections = (
            [Detection(*scored_labels[image_index], get_box(image_index))]
            if image_index in scored_labels
            else []
        )
        proposals += grouper.add_image(image_index, detections, image_index in cuts)
    return proposals + grouper.close_runs()


def compute_ranges(image_indices, **settings):
    return [
        (lesion.first, lesion.last)
        for lesion, _ in group_detections(dict.fromkeys(image_indices, ("a", 0.9)), **settings)
    ]


def test_grouper_spans_only_short_gaps():
    assert compute_ranges([0, MAX_GAP_IMAGES + 1, 2 * MAX_GAP_IMAGES + 3]) == [
        (0, MAX_GAP_IMAGES + 1),
        (2 * MAX_GAP_IMAGES + 3,) * 2,
    ]


def test_grouper_closes_run_at_max_length():
    assert compute_ranges(range(MAX_RUN_IMAGES + 5), image_count=MAX_RUN_IMAGES + 5) == [
        (0, MAX_RUN_IMAGES - 1),
        (MAX_RUN_IMAGES, MAX_RUN_IMAGES + 4),
    ]


def test_grouper_merges_changing_labels_except_bleeding():
    labels = [
        "erosion",
        "angiodysplasia",
        "angiodysplasia",
        "erosion",
        "angiodysplasia",
        "bleeding",
    ]
    proposals = group_detections(
        {image_index: (label, 0.9) for image_index, label in enumerate(labels)}
    )
    assert [(lesion.label, lesion.first, lesion.last) for lesion, _ in proposals] == [
        ("angiodysplasia", 0, 4),
        ("bleeding", 5, 5),
    ]


@given(DETECTIONS_BY_IMAGE)
def test_grouper_allows_skipping_images_without_detections(scored_labels):
    grouper, proposals = Grouper(0.5), []
    for image_index in sorted(scored_labels):
        proposals += grouper.add_image(
            image_index, [Detection(*scored_labels[image_index], Box(0, 0, 1, 1))]
        )
    assert set(proposals + grouper.close_runs()) == set(group_detections(scored_labels))


@given(DETECTIONS_BY_IMAGE, st.sets(st.integers(0, 120), max_size=4))
def test_grouper_assigns_each_disjoint_detection_to_one_finding_of_its_label(scored_labels, cuts):
    proposals = group_detections(
        scored_labels, cuts, get_box=lambda image_index: Box(image_index, 0, image_index + 1, 1)
    )
    assignments = sorted(
        (image_index, lesion.label) for lesion, _ in proposals for image_index, _ in lesion.boxes
    )
    assert assignments == sorted(
        (image_index, label)
        for image_index, (label, score) in scored_labels.items()
        if score >= 0.5
    )
    for lesion, score in proposals:
        image_indices = [image_index for image_index, _ in lesion.boxes]
        assert (lesion.first, lesion.last) == (image_indices[0], image_indices[-1])
        assert (
            score
            == scored_labels[lesion.best][1]
            == max(scored_labels[image_index][1] for image_index in image_indices)
        )
        assert not any(lesion.first < cut <= lesion.last for cut in cuts)
