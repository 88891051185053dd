"""The window's settings, stored in the library's directory."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ValidationError

from wcirs_app.paper import PaperSize
from wcirs_core.files import stage_output
from wcirs_core.library.layout import PREFERENCES_FILE


class Preferences(BaseModel):
    reader: Annotated[str, AfterValidator(str.strip)] = ""
    paper: PaperSize = PaperSize.A4
    report_directory: Path | None = None
    """The directory in which a report was last saved."""

    @classmethod
    def load_file(cls, directory: Path) -> "Preferences":
        """Return the preferences in `directory`, or the defaults if none are valid."""
        try:
            return cls.model_validate_json((directory / PREFERENCES_FILE).read_bytes())
        except (FileNotFoundError, ValidationError):
            return cls()

    def save_file(self, directory: Path) -> None:
        """Write the preferences to `directory` atomically, readable only by the owner."""
        with stage_output(directory / PREFERENCES_FILE, replace=True) as staging_path:
            staging_path.touch(0o600)
            staging_path.write_text(self.model_dump_json(), encoding="utf-8")
