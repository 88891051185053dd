from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wcirs_core.clinical.times import format_time, parse_date, parse_time
from wcirs_core.errors import InvalidInputError


@given(st.integers(0, 200 * 3600))
def test_parse_time_inverts_format_time(seconds):
    assert parse_time(format_time(seconds)) == seconds


@pytest.mark.parametrize(
    "text", ["1:05:03", " 01:05:03 ", "1.5.3", "1h05m03s", "1 h 5 min 3 s", "1 05 03"]
)
def test_parse_time_accepts_common_formats(text):
    assert parse_time(text) == 3903


@pytest.mark.parametrize("text", ["12:30", "1:65:00", "", "soon", "-1:00:00"])
def test_parse_time_rejects_invalid_text(text):
    with pytest.raises(InvalidInputError, match=f"'{text}'"):
        parse_time(text)


@pytest.mark.parametrize(
    "text",
    [
        "1950-03-25",
        "1950/3/25",
        "19500325",
        "25.03.1950",
        "3/25/1950",
        "25 Mar 1950",
        "March 25, 1950",
    ],
)
def test_parse_date_accepts_unambiguous_formats(text):
    assert parse_date(text) == date(1950, 3, 25)


@pytest.mark.parametrize(
    ("text", "message"), [("1/2/1950", "1950-01-02 or 1950-02-01"), ("25.3.50", "'25.3.50'")]
)
def test_parse_date_rejects_ambiguous_text(text, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_date(text)
