import numpy as np
import pytest

from wcirs_core.clinical.alignment import Alignment, AlignmentBasis, ExamAxis
from wcirs_core.clinical.landmarks import Landmarks


def test_alignment_uses_time_only_if_both_exams_have_it():
    source = ExamAxis(Landmarks(duodenal=10, caecal=50), np.arange(60.0))
    seconds = np.r_[np.arange(60.0), 60 + 5 * np.arange(40.0)]
    target = ExamAxis(Landmarks(duodenal=20, caecal=80), seconds)
    # Half of the transit from 20 s to 160 s has elapsed at 90 s, which is image 66.
    assert Alignment(source, target).map_image(30) == 66
    untimed = Alignment(source._replace(seconds=np.full(60, np.nan)), target)
    assert (untimed.basis, untimed.map_image(30)) == (AlignmentBasis.IMAGES, 50)


@pytest.mark.parametrize("seed", range(10))
def test_alignment_is_monotonic_and_maps_landmarks_to_landmarks(seed):
    rng = np.random.default_rng(seed)
    source, target = (
        ExamAxis(
            Landmarks(*sorted(rng.choice(count, 3, replace=False).tolist())),
            np.floor(rng.random(count).cumsum()),
        )
        for count in rng.integers(10, 100, 2)
    )
    alignment = Alignment(source, target)
    indices = list(map(alignment.map_image, range(len(source.seconds))))
    assert indices == sorted(indices)
    assert indices[source.landmarks.duodenal] == target.landmarks.duodenal


def test_alignment_without_duodenal_landmark_says_so():
    axis = ExamAxis(Landmarks(), np.full(1, np.nan))
    alignment = Alignment(axis, axis)
    assert alignment.description.startswith("Not aligned")
    assert alignment.map_image(0) == 0
