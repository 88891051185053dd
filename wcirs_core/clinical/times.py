"""Format and parse times and dates. Capsule time is in seconds since the capsule's activation."""

import re
from contextlib import suppress
from datetime import date, datetime

from wcirs_core.errors import InvalidInputError

_TIME_PATTERN = re.compile(
    r"(\d{1,3})\s*[:.h ]\s*([0-5]?\d)\s*(?:[:.m ]|min)\s*([0-5]?\d)\s*s?", re.I
)
_DATE_FORMATS = (
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
)


def format_time(seconds: float) -> str:
    """Return `seconds` as HH:MM:SS, rounded down."""
    minutes, whole_seconds = divmod(int(seconds + 1e-6), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{whole_seconds:02}"


def format_local_time(timestamp: datetime) -> str:
    """Return `timestamp` as YYYY-MM-DD HH:MM in the local time zone."""
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M}"


def parse_time(text: str) -> int:
    """Return the seconds in `text`, which needs all three parts because 12:30 is ambiguous."""
    # Repeated spaces would make the pattern backtrack.
    match = _TIME_PATTERN.fullmatch(" ".join(text.split()))
    if not match:
        raise InvalidInputError(
            f"'{text}' is not a time in hours, minutes and seconds, such as 1:05:30."
        )
    hours, minutes, seconds = map(int, match.groups())
    return hours * 3600 + minutes * 60 + seconds


def parse_date(text: str) -> date | None:
    """Return the date in `text`, or None if it is blank. An ambiguous date is an error."""
    normalised_text = " ".join(re.findall(r"[^\W_]+", text))
    normalised_text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", normalised_text)
    candidates = set()
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            candidates.add(datetime.strptime(normalised_text, date_format).date())
    if len(candidates) > 1:
        raise InvalidInputError(
            f"'{text}' could be {' or '.join(sorted(map(str, candidates)))}; type it as YYYY-MM-DD."
        )
    if text.strip() and not candidates:
        raise InvalidInputError(f"'{text}' is not a date; type it as YYYY-MM-DD.")
    return candidates.pop() if candidates else None
