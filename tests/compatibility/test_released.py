"""The comparison on which the other tests depend must be able to fail."""

import pytest

from tests.compatibility.released import ANY_VALUE, find_differences

EXPECTED = {"uuid": ANY_VALUE, "rows": [{"id": 1}]}


def test_find_differences_allows_additional_keys():
    actual = {"uuid": "a", "rows": [{"id": 1, "camera": 0}], "version": 2}
    assert list(find_differences(actual, EXPECTED)) == []


@pytest.mark.parametrize(
    ("actual", "location"),
    [
        ({"rows": [{"id": 1}]}, "$.uuid"),
        ({"uuid": "a", "rows": [{"row_id": 1}]}, "$.rows[0].id"),
        ({"uuid": "a", "rows": [{"id": 2}]}, "$.rows[0].id"),
        ({"uuid": "a", "rows": []}, "$.rows"),
        ({"uuid": "a", "rows": None}, "$.rows"),
    ],
)
def test_find_differences_reports_missing_or_changed_value(actual, location):
    (message,) = find_differences(actual, EXPECTED)
    assert message.startswith(f"{location} ")
