from dataclasses import replace
from datetime import date

import pytest

from wcirs_core.domain.enums import Arm
from wcirs_core.library.earlier_exams import is_placeholder_id, list_earlier_exams
from wcirs_core.media.clip import Patient

PATIENT = Patient("Doe, Jane", "H40712", date(1960, 2, 3))


@pytest.mark.parametrize(
    "patient_id",
    ["", " ", "-", "N/A", "0", "000-000", "1", "99999", "123456", "ID 0001", "ANON042", "Test 7"],
)
def test_is_placeholder_id_accepts_fillers(patient_id):
    assert is_placeholder_id(patient_id)


def test_is_placeholder_id_rejects_record_numbers():
    assert not any(map(is_placeholder_id, ["H40712", "0048213", "943 476 5919", "NA204417"]))


def test_list_earlier_exams_requires_consistent_identity(exam):
    def create_exam(exam_id, year, **changes):
        return replace(
            exam, id=exam_id, patient=PATIENT._replace(**changes), exam_date=date(year, 1, 1)
        )

    current = create_exam(5, 2024)
    exams = [
        current,
        create_exam(1, 2020, name="JANE DOE", identifier=" h40712", birth_date=None),
        create_exam(2, 2025),
        create_exam(3, 2020, name="Doe, John"),
        create_exam(4, 2020, birth_date=date(1960, 3, 2)),
        create_exam(6, 2020, identifier="H40713"),
        create_exam(7, 2022),
        replace(create_exam(8, 2020), arm=Arm.UNAIDED),
    ]
    assert [other.id for other in list_earlier_exams(current, exams)] == [7, 1]
    assert list_earlier_exams(replace(current, arm=Arm.UNAIDED), exams) == []
    for identifier in ("", "UNKNOWN"):
        first, second = (create_exam(n, 2020 + n, identifier=identifier) for n in (1, 2))
        assert list_earlier_exams(second, [first, second]) == []
