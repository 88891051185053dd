"""Text formatting that the window, the command line and the reports have in common."""

DISCLAIMER = "WCIRS Reader is research software and not a certified medical device."


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, pluralised unless `count` is 1: "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_image_range(first: int, last: int) -> str:
    """Return the inclusive range of zero-based image indices as one-based image numbers."""
    return f"image {first + 1:,}" if first == last else f"images {first + 1:,}–{last + 1:,}"


def format_sentence_case(text: str) -> str:
    """Return `text` with a capital first letter. Unlike str.capitalize, this preserves "SMT"."""
    return text[:1].upper() + text[1:]


def format_percent(fraction: float | None, digits: int = 1) -> str:
    """Return `fraction` as a percentage with `digits` decimals, or a dash if it is undefined."""
    return "–" if fraction is None else f"{fraction:.{digits}%}"


def format_decimal(value: float | None, digits: int = 3) -> str:
    """Return `value` with `digits` decimals, or a dash if it is undefined."""
    return "–" if value is None else f"{value:,.{digits}f}"
