"""The unit's name, address and logo, which are stored once in a library and head each report."""

import base64
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pydantic import AfterValidator, BaseModel, PositiveInt, ValidationError

from wcirs_core.errors import InvalidInputError, StorageError, require_text
from wcirs_core.files import stage_output
from wcirs_core.library.layout import LETTERHEAD_FILE
from wcirs_core.pixels import decode_image

MAX_NAME_LENGTH = 120
MAX_ADDRESS_LENGTH = 600
MAX_ADDRESS_LINE_COUNT = 8
MAX_LOGO_BYTES = 20_000_000
_MAX_LOGO_WIDTH, _MAX_LOGO_HEIGHT = 720, 192  # pixels; 288 an inch in print


class Logo(BaseModel, frozen=True):
    """An opaque image. `width` and `height` are in pixels."""

    png_base64: str
    width: PositiveInt
    height: PositiveInt


def _strip_lines(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, text.splitlines())))


class Letterhead(BaseModel, frozen=True):
    name: Annotated[str, AfterValidator(_strip_lines)] = ""
    address: Annotated[str, AfterValidator(_strip_lines)] = ""
    logo: Logo | None = None


def load_letterhead(library_directory: Path) -> Letterhead:
    """Return the library's letterhead, which is empty until one is saved."""
    path = library_directory / LETTERHEAD_FILE
    try:
        return Letterhead.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return Letterhead()
    except ValidationError:
        raise StorageError(
            f"{path} is corrupt; set the letterhead again, in the window or with "
            "`wcirs letterhead --clear`."
        ) from None


def save_letterhead(library_directory: Path, letterhead: Letterhead) -> None:
    """Store `letterhead` atomically. Raises InvalidInputError if its text exceeds a limit."""
    name, address = require_text(letterhead.name), require_text(letterhead.address)
    for field, unit, count, limit in (
        ("name", "characters", len(name), MAX_NAME_LENGTH),
        ("address", "characters", len(address), MAX_ADDRESS_LENGTH),
        ("address", "lines", len(address.splitlines()), MAX_ADDRESS_LINE_COUNT),
    ):
        if count > limit:
            raise InvalidInputError(
                f"The letterhead's {field} can have at most {limit} {unit}; got {count:,}."
            )
    with stage_output(library_directory / LETTERHEAD_FILE, replace=True) as staging_path:
        staging_path.touch(0o600)
        staging_path.write_text(letterhead.model_dump_json(), encoding="utf-8")


def read_logo(path: Path) -> Logo:
    """Read an image file, composite it on white, and reduce it to the size that a report needs."""
    with path.open("rb") as file:
        data = file.read(MAX_LOGO_BYTES + 1)
    if len(data) > MAX_LOGO_BYTES:
        raise InvalidInputError(f"{path.name} exceeds the limit of {MAX_LOGO_BYTES:,} bytes.")
    pixels = decode_image(data, path.name)
    channels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if channels is not None and channels.shape == (*pixels.shape[:2], 4):
        opacity = channels[..., 3:] / np.float32(np.iinfo(channels.dtype.name).max)
        pixels = np.rint(255 - (255 - pixels) * opacity).astype(np.uint8)
    scale = min(1, _MAX_LOGO_HEIGHT / len(pixels), _MAX_LOGO_WIDTH / pixels.shape[1])
    height, width = (max(1, round(length * scale)) for length in pixels.shape[:2])
    resized = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    png = cv2.imencode(".png", cv2.cvtColor(resized, cv2.COLOR_RGB2BGR))[1].tobytes()
    return Logo(png_base64=base64.b64encode(png).decode(), width=width, height=height)
