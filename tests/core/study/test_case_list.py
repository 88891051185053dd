from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.studies import scan_cases
from wcirs_core.errors import InvalidInputError
from wcirs_core.study.case_list import read_case_list
from wcirs_core.study.ranges import format_ranges, merge_ranges, parse_ranges


@pytest.mark.parametrize(
    "text",
    [
        "1-120; 49000-50000",
        "1-120,49000-END",
        "49,000–50,000, 1 to 120",
        "1 - 100 and 90..120; 49.000-end;",
        "1-120; 49\u202f000-50\u202f000",
    ],
)
def test_parse_ranges_accepts_common_spellings(text):
    assert parse_ranges(text, 50_000) == ((0, 119), (48_999, 49_999))


@pytest.mark.parametrize(
    ("text", "message"),
    [("1,200", "two meanings"), ("12-Jan", "not a list"), ("9-3", "forward"), ("0-3", "within")],
)
def test_parse_ranges_rejects_ambiguous_or_invalid_text(text, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_ranges(text, 50_000)


@given(st.lists(st.tuples(st.integers(0, 9_999), st.integers(0, 9_999)).map(sorted)))
def test_format_ranges_round_trips(ranges):
    assert parse_ranges(format_ranges(merge_ranges(ranges)), 10_000) == merge_ranges(ranges)


@given(st.text("0123456789-,;. toend²٣"))
def test_parse_ranges_returns_valid_ranges_or_raises(text):
    with suppress(InvalidInputError):
        assert all(0 <= first <= last < 500 for first, last in parse_ranges(text, 500))


def test_read_case_list_accepts_spreadsheet_variants_and_rejects_invalid_rows(library, tmp_path):
    scan_cases(library, tmp_path, 2, {})
    path = tmp_path / "cases.csv"
    for text in (
        "exam,leave_out\n2,1-3\n1,\n",
        "\ufeffCases;;\r\nPatient ID;Date;Exclude\r\nqx2;2019-03-02;1 to 3\r\n;;\r\nQX1;;-\r\n",
        "File name\tExam\tLeft out\nzzyzx2\t\t1,2,3\nZzyzx1.mp4\t1.0\n",
    ):
        path.write_bytes(text.encode())
        selected = [(exam.id, left_out) for exam, left_out in read_case_list(library, path)]
        assert selected == [(2, ((0, 2),)), (1, ())]
    for text, message in (
        ("exam,patient id\n1,QX2\n", "line 2: Nothing in this library fits exam '1' and patient"),
        ("exam\n1\n1\n", "line 3: Exam 1 is listed twice"),
        ("exam,outside the body\n1,1-3\n", "looks like images to leave out"),
        ("exam,leave out,leave out\n1,1-3,\n", "more than one column"),
        ("exam\n", "lists no exam"),
        ("name\nZzyzx\n", "no column called exam"),
    ):
        path.write_bytes(text.encode())
        with pytest.raises(InvalidInputError, match=message):
            read_case_list(library, path)
