"""Time the worklist on a library of generated rows, in CPU milliseconds.

The exams have no images. A tenth are unread, a tenth are in progress and the rest are signed.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from wcirs_app.state.scan_queue import ScanQueue
from wcirs_app.window.main_window import MainWindow
from wcirs_app.window.theme import apply_theme
from wcirs_core.clinical.lesions import MODEL_LABELS
from wcirs_core.detection.model import Model
from wcirs_core.domain.enums import Urgency
from wcirs_core.library import Library
from wcirs_core.library.database import get_timestamp, insert_row


def add_exams(library: Library, exam_count: int, finding_count: int) -> None:
    db, generator, now = library._db, random.Random(0), get_timestamp()
    signed_at = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
    insert_row(db, "models", {"sha256": "m", "card": Model.load().card.model_dump_json()})
    for number in range(exam_count):
        exam = {"uuid": number, "source_hash": number, "name": f"{number}.mp4", "imported_at": now}
        exam |= {"patient_name": f"Patient {generator.randrange(10**6)}", "patient_id": number}
        exam |= {"birth_date": "1960-01-01", "exam_date": now[:10], "import_finished": 1}
        exam_id = insert_row(db, "exams", exam | {"images": 50_000, "expected_images": 50_000})
        scan = {"exam": exam_id, "model": "m", "engine": "", "scanned": 50_000}
        scan_id = insert_row(db, "scans", scan | {"started_at": now, "finished_at": now})
        grouping_id = insert_row(db, "groupings", {"scan": scan_id, "threshold": 0.5})
        db.conn.executemany(
            """INSERT INTO findings (uuid, exam, grouping, label, first, last, best, boxes)
            VALUES (?1 || '-' || ?4, ?1, ?2, ?3, ?4, ?4, ?4, '[]')""",
            [
                (exam_id, grouping_id, label, index)
                for index, label in enumerate(generator.choices(MODEL_LABELS, k=finding_count))
            ],
        )
        if number % 10 == 0:
            continue
        read = {"uuid": number, "exam": exam_id, "reader": "B", "started_at": now}
        read_id = insert_row(db, "reads", read)
        db.execute(
            """INSERT INTO decisions
                (read, finding, verdict, label, first, last, best, boxes, comment, decided_at)
            SELECT ?, id, iif(first < 3, 'confirmed', 'rejected'), label, first, last, best, boxes,
                '', ? FROM findings WHERE grouping = ?""",
            [read_id, now, grouping_id],
        )
        if number % 10 > 1:
            content = json.dumps({"signature": {"signed_at": signed_at}})
            insert_row(db, "signed_reports", {"read": read_id, "version": 1, "content": content})


def print_cpu_time(name: str, action: Callable[[], object]) -> None:
    """Run `action` and the repaint that follows it."""
    start = time.process_time()
    action()
    QApplication.processEvents()
    print(f"{name}: {(time.process_time() - start) * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exams", type=int, default=5000)
    parser.add_argument("--findings", type=int, default=100, help="in each exam")
    options = parser.parse_args()
    apply_theme(QApplication())
    with tempfile.TemporaryDirectory() as name, Library(Path(name, "library")) as library:
        window = MainWindow(library, ScanQueue(library.directory), "A")
        window.show()
        QApplication.processEvents()
        with library.open_transaction():
            add_exams(library, options.exams, options.findings)
        worklist = window.worklist
        print_cpu_time("Load the worklist", worklist.refresh_view)
        library.set_urgency(library.exam(1), Urgency.URGENT)
        print_cpu_time("Refresh after a change", worklist.refresh_view)
        print_cpu_time("Scroll to new rows", worklist.view.scrollToBottom)
        print_cpu_time(
            "Sort by patient", lambda: worklist.view.sortByColumn(0, Qt.SortOrder.DescendingOrder)
        )
        print_cpu_time("Search", lambda: worklist.search.setText("patient 12"))
        window.close()


if __name__ == "__main__":
    main()
