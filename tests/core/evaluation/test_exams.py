import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wcirs_core.detection.grouping import Grouper
from wcirs_core.domain.image_origin import ImageOrigin
from wcirs_core.domain.lesion import Detection
from wcirs_core.evaluation.exams import ReferenceSighting, ScoredExam
from wcirs_core.evaluation.false_findings import ScannedImage
from wcirs_core.pixels import Box

SCORES = (0.3, 0.6, 0.9)
DETECTIONS = st.builds(
    Detection,
    st.sampled_from(["erosion", "bleeding"]),
    st.sampled_from(SCORES),
    st.just(Box(0, 0, 9, 9)),
)


@given(
    st.dictionaries(st.integers(0, 59), st.lists(DETECTIONS, max_size=2)),
    st.integers(0, 59),
    st.integers(1, 2),
)
def test_scored_exam_matches_grouping_of_every_image(detections, cut_index, camera_count):
    images = [
        ScannedImage(
            index,
            detections.get(index, []),
            index == cut_index,
            ImageOrigin(index % camera_count, camera_count),
        )
        for index in range(60)
    ]
    lesion_indices = range(20, 25)
    scored_exam = ScoredExam(
        [image for image in images if image.detections or image.is_cut],
        [ReferenceSighting(lesion_indices, ("erosion",))],
        ~np.isin(np.arange(60), lesion_indices),
    )
    false_counts = scored_exam.count_false_findings(SCORES)
    for threshold in SCORES:
        grouper = Grouper(threshold)
        proposals = [proposal for image in images for proposal in grouper.add_image(*image)]
        is_true = [
            any(index in lesion_indices for index, _ in proposal.lesion.boxes)
            for proposal in proposals + grouper.close_runs()
        ]
        assert false_counts[threshold] == is_true.count(False)
        assert (scored_exam.compute_sighting_scores()[0] >= threshold) == any(is_true)
