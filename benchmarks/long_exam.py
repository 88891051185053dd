"""Make an exam of any length from a short video, by repeating its images."""

import random
from datetime import date
from pathlib import Path

import numpy as np

from wcirs_core.clinical.landmarks import Landmarks
from wcirs_core.detection.scanner import Scanner
from wcirs_core.domain.lesion import ImageBox, Lesion, Proposal
from wcirs_core.library import Exam, Library
from wcirs_core.library.timing import ClockSource, ManualTiming
from wcirs_core.media.clip import Patient
from wcirs_core.pixels import Box


def add_long_exam(
    library: Library, video: Path, image_count: int, finding_count: int, camera_count: int = 1
) -> Exam:
    """Add a scanned exam with a burned-in clock, and an earlier exam of the same patient."""
    scanner = Scanner(single_stage=True)
    exam = scanner.scan(library, [video])
    _repeat_images(library, exam, image_count, camera_count)
    _add_random_findings(library, exam, image_count, finding_count)
    earlier = scanner.scan(library, [copy_video(video, library.directory.parent, 1)])
    library.read(earlier, "A").update_entry(Landmarks, duodenal=1)
    times = ((0, 0), (earlier.image_count - 1, 8 * 3600))
    library.set_manual_timing(earlier, ManualTiming(typed=times))
    for year, dated_exam in enumerate((earlier, exam), 2020):
        library.set_details(dated_exam, Patient(identifier="B4071"), date(year, 1, 1))
    return library.exam(exam.id)


def copy_video(video: Path, output_directory: Path, padding_size: int) -> Path:
    """Return a padded copy of `video`. It has another hash, so a library imports it again."""
    path = output_directory / f"{padding_size}{video.suffix}"
    path.write_bytes(video.read_bytes() + bytes(padding_size))
    return path


def _repeat_images(library: Library, exam: Exam, image_count: int, camera_count: int) -> None:
    """Extend `exam` to `image_count` images in a view, so that each JPEG is stored only once."""
    with library.images(exam) as store:
        store._db.executescript(f"""
            WITH RECURSIVE numbers (n) AS (
                SELECT {exam.image_count} UNION ALL
                SELECT n + 1 FROM numbers WHERE n + 1 < {image_count})
            INSERT INTO images (number, clip, frame, cut, x, y, colour, change)
            SELECT n, 0, n, 0, x, y, colour, change
            FROM numbers JOIN images ON number = n % {exam.image_count};
            UPDATE images SET frame = number / {camera_count}, view = number % {camera_count},
                view_count = {camera_count}, burned_in_seconds = number * 8 * 3600 / {image_count};
            ALTER TABLE pixels RENAME TO originals;
            CREATE VIEW pixels AS SELECT images.number, jpeg
            FROM images JOIN originals ON originals.number = images.number % {exam.image_count}""")
    columns = {"view_count": camera_count, "recorded_clock": ClockSource.BURNED_IN}
    library._db["exams"].update(exam.id, columns)


def _add_random_findings(
    library: Library, exam: Exam, image_count: int, finding_count: int
) -> None:
    """Record `exam` as scanned up to `image_count`, with `finding_count` findings of 4 images."""
    library._db["exams"].update(exam.id, {"images": image_count, "expected_images": image_count})
    library._db["scans"].update(exam.scan.id, {"scanned": image_count})
    contexts = library.scans.load_contexts(exam.scan.id, 0, exam.image_count)
    library.scans.add_contexts(
        exam.scan.id, 0, np.resize(contexts, (image_count, contexts.shape[1]))
    )
    grouping = library.scans.begin_grouping(exam.scan.id, exam.scan.threshold)
    rng, proposals = random.Random(0), []
    for first in rng.sample(range(image_count - 4), finding_count):
        boxes = tuple(
            ImageBox(image_index, Box(80, 80, 160, 160)) for image_index in range(first, first + 4)
        )
        lesion = Lesion(rng.choice(exam.scan.card.classes), first, first + 3, first, boxes)
        proposals.append(Proposal(lesion, rng.random()))
    library.scans.add_proposals(exam.id, grouping, proposals)
