import pytest

from wcirs_core.domain.architecture import VARIANTS
from wcirs_core.training.ablation_table import AblationRun, tabulate_runs


def create_runs(variant, *values):
    return [
        AblationRun(variant=variant, seed=seed, figures={"mAP50": value})
        for seed, value in enumerate(values)
    ]


def test_variants_match_table_8():
    assert " ".join(VARIANTS) == "YOLOv12 W C I R S CIRS WIRS WCRS WCIS WCIR WCIRS"


def test_tabulate_runs_pairs_runs_by_seed():
    baseline, full = tabulate_runs(
        create_runs("WCIRS", 0.51, 0.62, 0.76, 0.9)[::-1] + create_runs("YOLOv12", 0.5, 0.6, 0.7)
    )
    assert (baseline.mean, baseline.deviation) == pytest.approx((0.6, 0.1))
    assert baseline.gain is None
    # The differences are 0.01, 0.02 and 0.06. With two degrees of freedom p has a closed form.
    t = 0.03 / (0.0007**0.5 / 3**0.5)
    assert (full.gain, full.t, full.p) == pytest.approx((0.03, t, 1 - t / (2 + t**2) ** 0.5))


def test_tabulate_runs_omits_deviation_and_t_test_for_one_seed():
    _, row = tabulate_runs(create_runs("YOLOv12", 0.5) + create_runs("W", 0.25))
    assert (row.gain, row.deviation, row.t, row.p) == (-0.25, None, None, None)
