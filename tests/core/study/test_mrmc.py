import numpy as np
import pytest
from scipy.special import expit

from wcirs_core.errors import InvalidInputError
from wcirs_core.study.mrmc import estimate_reader_mean, jackknife_ratios
from wcirs_core.study.plan import Assumptions
from wcirs_core.study.sample_size import compute_components, compute_power, find_exam_count

# Van Dyke, White, Obuchowski, Geisinger, Lorig and Meziane, "Cine MRI in the diagnosis of thoracic
# aortic dissection", RSNA 1993, as distributed with RJafroc. Ratings by modality and reader, of
# 69 normal cases and then 45 dissections.
VAN_DYKE_RATINGS = [
    [
        "122151111111411111111131311214111113121211233131133111111221111332111"
        "555545554555434245555555154454553555115554451",
        "232222222322522232222222422223222222222222222222222222222432232222222"
        "535555542555442225555555243354552425225555352",
        "222235112242422232221232411322112224121412112222223211211221151421212"
        "545555555555542355555555252255552555225555552",
        "111111311111111111112111211112111111111111111111331111111111111311111"
        "555555555555555155555555554544553555125555555",
        "351211112221211122113221111211211231221113332111211111111341231212113"
        "525255551545452235555554144322151515115553552",
    ],
    [
        "333222223213122222211111421312214323123122233111333113412421241442111"
        "535555554555544335555555355355554455535555551",
        "322222223222222122221222322222212212222231223222222222322322222222122"
        "535555552555344245455545252355532425525555552",
        "242222322211132222121121411512112122212221132111233113221232341242121"
        "525555555555354145555555253355543555534555551",
        "221111312111122111211111321212111122112111112121212211112121111323211"
        "545555554555455555555555455445555555535555555",
        "223122221222111222122212322321212222112121132122332122221222231233111"
        "525455555455343335555555251332532545533555553",
    ],
]


def compute_auc(ratings, is_diseased):
    signs = np.sign(ratings[..., is_diseased, None] - ratings[..., None, ~is_diseased])
    return (signs.mean(axis=(-2, -1)) + 1) / 2


@pytest.fixture(scope="module")
def van_dyke_difference():
    ratings = np.array([[list(map(int, text)) for text in arm] for arm in VAN_DYKE_RATINGS])
    is_diseased = np.arange(114) >= 69
    aucs = compute_auc(ratings, is_diseased)
    assert aucs.ravel() == pytest.approx(
        [
            *(0.9196457, 0.8587762, 0.9038647, 0.9731079, 0.8297907),
            *(0.9478261, 0.9053140, 0.9217391, 0.9993559, 0.9299517),
        ]
    )
    jackknife = np.dstack(
        [compute_auc(ratings[..., mask], is_diseased[mask]) for mask in ~np.eye(114, dtype=bool)]
    )
    return estimate_reader_mean(aucs[0] - aucs[1], jackknife[0] - jackknife[1])


def test_estimate_reader_mean_reproduces_van_dyke_analysis(van_dyke_difference):
    """The expected values are those published with MRMCaov (Smith and Hillis, 2020)."""
    estimate = van_dyke_difference
    assert estimate.value == pytest.approx(-0.04380032)
    assert estimate.standard_error == pytest.approx(0.02074862)
    assert estimate.degrees_of_freedom == pytest.approx(15.25967)
    assert estimate.compute_interval() == pytest.approx((-0.0879594986, 0.0003588544))
    assert estimate.compute_p_value() == pytest.approx(0.05166569)
    # Twice the treatment-by-reader variance, Var - Cov1 and Cov2 - Cov3.
    expected = 2 * np.array([2.004025e-4, 8.022883e-4 - 3.466137e-4, 3.440748e-4 - 2.390284e-4])
    assert estimate.components[:3] == pytest.approx(expected, rel=1e-5)


def test_compute_power_reproduces_van_dyke_power(van_dyke_difference):
    """RJafroc's published power for 6 readers and 112 cases, which includes the opposite tail."""
    components, effect = van_dyke_difference.components, van_dyke_difference.value
    power = sum(compute_power(components, sign * effect, 6, 112) for sign in (1, -1))
    assert power == pytest.approx(0.5555789)


def test_non_inferiority_test_agrees_with_interval(van_dyke_difference):
    low, _ = van_dyke_difference.compute_interval()
    assert van_dyke_difference.compute_p_value_above(low) == pytest.approx(0.025)
    assert van_dyke_difference.compute_p_value_above(-0.1) < 0.025


DEVIATIONS = np.array([0.8, 0.3, 0.3, 0.2])
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
ARM_MEANS = {"sensitivity": (0.8, 1.4), "false findings": (0.0, 0.4), "minutes": (3.4, 2.3)}
"""Unaided and aided, on the logit scale for sensitivity and otherwise on the log scale."""


def draw_linear_predictor(rng, reader_count, exam_count):
    """Draw normal exam, reader, arm-by-exam and arm-by-reader effects, by arm, reader and exam."""
    shapes = [(1, 1, exam_count), (1, reader_count, 1), (2, 1, exam_count), (2, reader_count, 1)]
    return sum(rng.normal(0, sd, shape) for sd, shape in zip(DEVIATIONS, shapes, strict=True))


def simulate_counts(rng, measure, reader_count, exam_count):
    predictor = draw_linear_predictor(rng, reader_count, exam_count)
    predictor += np.reshape(ARM_MEANS[measure], (2, 1, 1))
    denominators = np.ones(exam_count, int)
    if measure == "sensitivity":
        denominators += rng.poisson(1, exam_count)
        numerators = rng.binomial(denominators, expit(predictor))
    elif measure == "false findings":
        numerators = rng.poisson(np.exp(predictor))
    else:
        numerators = rng.gamma(8, np.exp(predictor) / 8)
    return np.stack(np.broadcast_arrays(numerators, denominators), axis=-1).astype(float)


def compute_true_difference(measure):
    inverse_link = expit if measure == "sensitivity" else np.exp
    offsets = NODES * np.linalg.norm(DEVIATIONS)
    unaided, aided = (
        np.average(inverse_link(mean + offsets), weights=WEIGHTS) for mean in ARM_MEANS[measure]
    )
    return aided - unaided


def measure_coverage(measure, reader_count, exam_count, trial_count):
    rng, truth, covered_count = np.random.default_rng(1), compute_true_difference(measure), 0
    for _ in range(trial_count):
        counts = simulate_counts(rng, measure, reader_count, exam_count)
        values, jackknife = jackknife_ratios(counts)
        estimate = estimate_reader_mean(
            values[1] - values[0], jackknife[1] - jackknife[0], measure != "sensitivity"
        )
        low, high = estimate.compute_interval()
        covered_count += low <= truth <= high
    return covered_count / trial_count


@pytest.mark.parametrize("measure", ARM_MEANS)
@pytest.mark.parametrize(("reader_count", "exam_count"), [(5, 60), (10, 100)])
def test_interval_covers_true_difference(measure, reader_count, exam_count):
    assert 0.93 <= measure_coverage(measure, reader_count, exam_count, 1500) <= 0.97


@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (3, 5)])
def test_estimate_reader_mean_is_undefined_without_variation(shape):
    assert estimate_reader_mean(np.ones(shape[0]), np.ones(shape)) is None


def test_find_exam_count_returns_smallest_sufficient_count():
    components = compute_components(Assumptions())
    exam_count = find_exam_count(components, 0.1, 6)
    powers = [compute_power(components, 0.1, 6, count) for count in (exam_count - 1, exam_count)]
    assert powers[0] < 0.8 <= powers[1]
    assert find_exam_count(components, 0.01, 6) is None


def test_assumptions_reject_impossible_sensitivity():
    with pytest.raises(InvalidInputError, match="105"):
        Assumptions(sensitivity=95)
