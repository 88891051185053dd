"""The SQLite file of one exam's images, which the viewer, detector and exports all read."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from pydantic_core import from_json
from sqlite_utils import Database, Migrations

from wcirs_core.errors import NotFoundError
from wcirs_core.library.database import insert_rows, open_database, open_transaction
from wcirs_core.pixels import RgbArray, decode_image

migrations = Migrations("images")


@migrations(name="create_tables")
def create_tables(db: Database) -> None:
    # Pixels are in a separate table, so that a scan of the metadata columns reads few pages.
    db.execute("""
        CREATE TABLE images (
            number INTEGER PRIMARY KEY,
            clip INTEGER NOT NULL,
            frame INTEGER NOT NULL,
            cut INTEGER NOT NULL,
            x INTEGER NOT NULL,
            y INTEGER NOT NULL,
            colour INTEGER NOT NULL,
            change INTEGER NOT NULL,
            burned_in_seconds INTEGER,
            dicom_seconds REAL
        )""")
    db.execute("CREATE INDEX cuts ON images (number) WHERE cut")
    db.execute("CREATE TABLE pixels (number INTEGER PRIMARY KEY, jpeg BLOB NOT NULL)")
    db.execute("CREATE TABLE borders (number INTEGER PRIMARY KEY, jpeg BLOB NOT NULL)")


@migrations(name="add_view_columns")
def add_view_columns(db: Database) -> None:
    for name, default in (("view", 0), ("view_count", 1), ("is_consecutive", 0)):
        db.execute(f"ALTER TABLE images ADD COLUMN {name} INTEGER NOT NULL DEFAULT {default}")


class ImageRecord(NamedTuple):
    """The metadata of one image. `number` is its zero-based index in the exam."""

    number: int
    clip: int
    frame: int
    """The zero-based frame index within the clip."""
    cut: bool
    """Whether a clip, layout or scene boundary precedes the image."""
    x: int
    y: int
    """The offset of the field of view in the frame."""
    colour: int
    """The mean colour, as 0xRRGGBB."""
    change: int
    """The maximum difference, from 0 to 255, from the thumbnail of the camera's previous image."""
    burned_in_seconds: int | None
    dicom_seconds: float | None
    view: int = 0
    """The zero-based index among the `view_count` new views of its frame."""
    view_count: int = 1
    is_consecutive: bool = False
    """Whether the import identified those views as consecutive images of one camera."""


class EncodedImage(NamedTuple):
    record: ImageRecord
    jpeg: bytes
    border: bytes | None
    """The JPEG of the frame's border, which shows the patient's name. Stored once per clip."""


class ImageStore:
    """A connection to the image store at `path`, which is created if it does not exist."""

    def __init__(self, path: Path) -> None:
        self._db = open_database(path, migrations, keep_copy=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def count_images(self) -> int:
        return int(
            self._db.execute("SELECT coalesce(max(number) + 1, 0) FROM images").fetchone()[0]
        )

    def append_images(self, images: Sequence[EncodedImage]) -> None:
        """Insert `images` in one transaction."""
        records = [image.record for image in images]
        jpegs = [(image.record.number, image.jpeg) for image in images]
        borders = [(image.record.number, image.border) for image in images if image.border]
        with open_transaction(self._db):
            insert_rows(self._db, "images", records)
            insert_rows(self._db, "pixels", jpegs)
            insert_rows(self._db, "borders", borders)

    def clear(self) -> None:
        with open_transaction(self._db):
            for table in ("images", "pixels", "borders"):
                self._db.execute(f"DELETE FROM {table}")

    def read_jpeg(self, image_index: int) -> bytes:
        return self.read_jpegs(image_index, image_index + 1)[0]

    def read_jpegs(self, start: int, stop: int) -> list[bytes]:
        """Return the JPEGs of the images in `range(start, stop)`."""
        query = "SELECT number, jpeg FROM pixels WHERE number >= ? AND number < ?"
        jpegs = dict(self._db.execute(query, [start, stop]))
        try:
            return [bytes(jpegs[image_index]) for image_index in range(start, stop)]
        except KeyError as error:
            raise NotFoundError(f"Image {error.args[0] + 1:,} is not in the library.") from None

    def count_decoded_bytes(self, image_index: int) -> int:
        """Return the size of `pixels(image_index)`, without decoding the image."""
        height, width, _, _ = simplejpeg.decode_jpeg_header(self.read_jpeg(image_index))
        return int(3 * height * width)

    def pixels(self, image_index: int) -> RgbArray:
        """Return the decoded field of view of the image at the zero-based `image_index`."""
        return decode_image(self.read_jpeg(image_index), f"Image {image_index + 1:,}")

    def read_border(self, image_index: int) -> RgbArray | None:
        """Return the border of the image's clip, for identity checks. It must never be exported."""
        query = """
            SELECT jpeg FROM borders JOIN images USING (number)
            WHERE number <= :image AND clip = (SELECT clip FROM images WHERE number = :image)
            ORDER BY number DESC LIMIT 1"""
        row = self._db.execute(query, {"image": image_index}).fetchone()
        return decode_image(row[0]) if row else None

    def read_border_jpeg(self, image_index: int) -> bytes | None:
        """Return the border that is stored with exactly `image_index`, for a transfer."""
        query = "SELECT jpeg FROM borders WHERE number = ?"
        row = self._db.execute(query, [image_index]).fetchone()
        return bytes(row[0]) if row else None

    def iter_records(self) -> Iterator[ImageRecord]:
        return map(ImageRecord._make, self._db.execute("SELECT * FROM images ORDER BY number"))

    def find_cuts(self, start: int, stop: int) -> set[int]:
        """Return the indices in `range(start, stop)` of the images that follow a cut."""
        query = "SELECT number FROM images INDEXED BY cuts WHERE cut AND number >= ? AND number < ?"
        return {image_index for (image_index,) in self._db.execute(query, [start, stop])}

    def read_column(self, name: str, start: int, stop: int) -> NDArray[np.float64]:
        """Return a column or SQL expression `name` for `range(start, stop)`, with NaN for NULL."""
        # Aggregated into one row, because sqlite3 releases the GIL for each row and a running
        # scan then delays reacquiring it.
        query = f"""SELECT json_group_array(value) FROM (
            SELECT {name} AS value FROM images
            WHERE number >= ? AND number < ? ORDER BY number)"""
        (values,) = self._db.execute(query, [start, stop]).fetchone()
        return np.array(from_json(values), np.float64)
