"""Map the class names of a data set to lesion labels."""

from collections.abc import Mapping

from wcirs_core.clinical.lesions import (
    READER_LABELS,
    find_reader_label,
    is_non_diagnostic_class,
    is_normal_class,
    normalise_name,
    parse_dataset_label,
)
from wcirs_core.datasets.frames import ContextLabel
from wcirs_core.errors import InvalidInputError


class LabelMap:
    """The built-in class names, with the user's `overrides` from class name to label or "none"."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        for name, label in overrides.items():
            if not _is_builtin_name(label):
                raise InvalidInputError(
                    f"The label '{label}' for the class '{name}' must be one of "
                    f"{', '.join(READER_LABELS)} or none."
                )
        self._overrides = {_normalise_name(name): label for name, label in overrides.items()}
        self._unused_names = {_normalise_name(name): name for name in overrides}

    def get_lesion(self, name: str) -> str | None:
        """Return the label of the class `name`, or None if that class is not a lesion."""
        mapped_name = self._apply_override(name)
        if not _is_builtin_name(mapped_name):
            raise ValueError(
                f"'{name.strip()}' is not a known kind of lesion; "
                f'map it with --label "{name.strip()}=LABEL", where LABEL may be other or none'
            )
        return parse_dataset_label(mapped_name) if find_reader_label(mapped_name) else None

    def is_known(self, name: str) -> bool:
        """Return whether the class `name` is built in or has an override."""
        return _is_builtin_name(self._apply_override(name))

    def is_non_diagnostic(self, name: str) -> bool:
        """Return whether the class `name` is a landmark or a reduced view."""
        return is_non_diagnostic_class(self._apply_override(name))

    def get_context_label(self, name: str) -> ContextLabel | None:
        """Return the context label of the class `name`, or None if it has none."""
        key = _normalise_name(self._apply_override(name)).replace("caecal", "cecal")
        return next((label for label in ContextLabel if _normalise_name(label) == key), None)

    def list_warnings(self) -> list[str]:
        """Return a warning for each override that no lookup has used so far."""
        return [
            f"--label had no effect for '{name}': no label in the data has that class."
            for name in self._unused_names.values()
        ]

    def _apply_override(self, name: str) -> str:
        key = _normalise_name(name)
        self._unused_names.pop(key, None)
        return self._overrides.get(key, name)


def _is_builtin_name(name: str) -> bool:
    return bool(find_reader_label(name)) or is_normal_class(name) or is_non_diagnostic_class(name)


def _normalise_name(name: str) -> str:
    """Remove letter case, punctuation and a plural "s". A number is kept whole: -1 is not 1."""
    return normalise_name(name).removesuffix("s") if any(map(str.isalpha, name)) else name.strip()
