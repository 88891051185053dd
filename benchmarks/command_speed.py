"""Time the commands at a usual size and at ten times it, and time their start-up.

    python benchmarks/command_speed.py [WORKLOAD...] [--no-start-up]

A command runs in this process after a warm-up, so its time is that of the Python API plus printing.
Start-up is a new process with cached bytecode on a tiny input, as a ratio to `wcirs --version`.
Images are 32 px except where the pixels are the work. Growth should not exceed 10.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pynetdicom import AE, evt
from synthetic_library import add_exams, add_read, load_jpegs, write_study_results

from wcirs_app import cli
from wcirs_core.archive.association import SERVICE_CLASSES
from wcirs_core.archive.destinations import Service
from wcirs_core.library import Library
from wcirs_core.media.synthetic import write_synthetic_exam
from wcirs_core.reports.signing import sign
from wcirs_core.study.studies import Study

TINY_SCALE, USUAL_SCALE, LARGE_SCALE = 0.04, 1, 10
JpegLoader = Callable[[int], list[bytes]]
"""Returns images of the given size in pixels."""
Commands = Iterator[tuple[str, str]]
"""The name and the arguments of each command, which is run before the next one is requested."""


class Timing(NamedTuple):
    elapsed_seconds: float
    cpu_seconds: float


@contextmanager
def run_archive() -> Iterator[str]:
    """Yield the options that address an archive on loopback, which accepts every object."""
    entity = AE("ARCHIVE")
    for sop_class in SERVICE_CLASSES[Service.STORAGE]:
        entity.add_supported_context(sop_class)
    handlers = [(evt.EVT_C_STORE, lambda event: 0)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        yield f"--host 127.0.0.1 --port {server.server_address[1]} --called-aet ARCHIVE"
    finally:
        entity.shutdown()


def iter_exam_commands(library: Library, get_jpegs: JpegLoader, scale: float) -> Commands:
    """One exam of 10,000 images and 200 findings, of which 8 are confirmed."""
    (exam,) = add_exams(library, get_jpegs(32), 1, round(10_000 * scale), round(200 * scale))
    add_read(library, exam, "A", 25)
    yield "show", "show 1"
    yield "decide", "decide 1 2 rejected --reader A"
    yield "assess", "assess 1 --reader A --summary"
    yield "handover give", "handover give 1 --reader A"
    yield "handover take", "handover take 1 --reader B"
    yield "handover differences", "handover differences 1 --reader B"
    sign(library, library.read(exam, "B"))
    yield "report as PDF", "report 1 --out report.pdf"
    yield "export as CSV", "export 1 --format csv --out findings.csv"
    with run_archive() as server_options:
        yield "pacs send", f"pacs send 1 {server_options}"
    yield "evaluate --from-library", "evaluate --from-library"
    yield "backup", "backup backup"
    yield "doctor", "doctor"
    Path("passphrase").write_text("four unrelated words here")
    transfer_options = "1.wcirs-exam --passphrase-file passphrase"
    yield "transfer export", f"transfer export 1 --out {transfer_options}"
    yield "transfer import", f"transfer import {transfer_options} --library other"


def iter_library_commands(library: Library, get_jpegs: JpegLoader, scale: float) -> Commands:
    """A library of 50 signed exams with 100 images and 20 findings each."""
    with library.open_transaction():
        for exam in add_exams(library, get_jpegs(32), round(50 * scale), 100, 20):
            sign(library, add_read(library, exam, "A", 10))
    yield "exams", "exams"
    yield "worklist", "worklist"
    yield "audit", "audit"
    yield "export of one exam", "export 1 --format coco --out coco"
    yield "evaluate --from-library", "evaluate --from-library"
    yield "backup", "backup backup"
    yield "delete", "delete 1 --yes"


def iter_masking_commands(library: Library, get_jpegs: JpegLoader, scale: float) -> Commands:
    """100 images of 336 px, whose lettering is masked."""
    (exam,) = add_exams(library, get_jpegs(336), 1, round(100 * scale), round(25 * scale))
    add_read(library, exam, "A", 1)
    yield "export as images", "export 1 --format images --out images"
    yield "study create", "study create Pilot 1 --reader A --reader B"
    yield "study pack", "study pack 1 --out packages"


def iter_study_commands(library: Library, get_jpegs: JpegLoader, scale: float) -> Commands:
    """A study of 20 readers, two arms and 50 exams with 11 proposals each."""
    exams = add_exams(library, get_jpegs(32), round(50 * scale), 220, 11)
    exam_ids = " ".join(str(exam.id) for exam in exams)
    reader_options = " ".join(f"--reader R{index}" for index in range(20))
    yield "study create", f"study create Trial {exam_ids} {reader_options}"
    paths = write_study_results(Study(library, 1), Path())
    yield "study merge", f"study merge 1 {' '.join(map(str, paths))}"
    yield "study disputes", "study disputes 1"
    rows = "".join(f"{exam.id},1 to 4,erosion\n" for exam in exams)
    Path("truth.csv").write_text(f"exam,image,label\n{rows}")
    yield "study reference", "study reference 1 --table truth.csv"
    yield "study analyse", "study analyse 1 --out analysis"


def iter_recording_commands(library: Library, get_jpegs: JpegLoader, scale: float) -> Commands:
    """5 recordings of 10 stills, which the bundled model scans."""
    jpegs = get_jpegs(224)
    for index in range(max(round(5 * scale), 1)):
        (directory := Path("exports", str(index))).mkdir(parents=True)
        for number, jpeg in enumerate(jpegs[index : index + 10]):
            (directory / f"{number}.jpg").write_bytes(jpeg)
        directory.with_suffix(".csv").write_text("first image,last image,label\n2,3,erosion\n")
    yield "watch", "watch exports --once --settle-seconds 0"
    yield "watch, with nothing new", "watch exports --once --settle-seconds 0"
    yield "evaluate", "evaluate exports"


def iter_learning_commands(library: Library, get_jpegs: JpegLoader, scale: float) -> Commands:
    """One epoch on 3 exams with 8 decided images each. It needs torch."""
    for exam in add_exams(library, get_jpegs(224), max(round(3 * scale), 2), 8, 2):
        add_read(library, exam, "A", 2)
    yield "train --from-library", "train --from-library --epochs 1 --out tuned.wcirs"


WORKLOADS = {
    "exam": iter_exam_commands,
    "library": iter_library_commands,
    "masking": iter_masking_commands,
    "study": iter_study_commands,
    "recordings": iter_recording_commands,
    "learning": iter_learning_commands,
}
DEFAULT_WORKLOADS = [name for name in WORKLOADS if name != "learning"]  # it takes minutes


def time_in_process(arguments: list[str]) -> Timing:
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
        try:
            cli.main(arguments)
        except SystemExit as exit_request:
            if exit_request.code:
                sys.exit(f"wcirs {' '.join(arguments)} failed: {messages.getvalue()}")
    return Timing(time.perf_counter() - start_time, time.process_time() - start_cpu_time)


def time_in_new_process(arguments: list[str]) -> Timing:
    start_time, start_cpu_time = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run([sys.executable, "-m", "wcirs_app", *arguments], check=True, capture_output=True)
    return Timing(time.perf_counter() - start_time, sum(os.times()[2:4]) - start_cpu_time)


def time_workload(
    name: str, get_jpegs: JpegLoader, scale: float, time_command: Callable[[list[str]], Timing]
) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as directory, chdir(directory), Library() as library:
        commands = WORKLOADS[name](library, get_jpegs, scale)
        return {label: time_command(arguments.split()) for label, arguments in commands}


def print_workload(name: str, get_jpegs: JpegLoader, version_timing: Timing | None) -> None:
    _, usual_timings, large_timings = (
        time_workload(name, get_jpegs, scale, time_in_process)
        for scale in (TINY_SCALE, USUAL_SCALE, LARGE_SCALE)
    )
    start_up_ratios = {}
    if version_timing:
        timings = time_workload(name, get_jpegs, TINY_SCALE, time_in_new_process)
        start_up_ratios = {
            label: f"{timing.cpu_seconds / version_timing.cpu_seconds:.1f}"
            for label, timing in timings.items()
        }
    print(f"\n{name}: {WORKLOADS[name].__doc__}")
    print(f"{'':26}{'Usual, s (CPU)':>18}{'Ten times':>18}{'CPU growth':>12}{'Start-up':>10}")
    for label, usual in usual_timings.items():
        large = large_timings[label]
        print(
            f"{label:26}",
            *(f"{elapsed:9.2f} ({cpu:6.2f})" for elapsed, cpu in (usual, large)),
            f"{large.cpu_seconds / usual.cpu_seconds:12.1f}{start_up_ratios.get(label, ''):>10}",
            sep="",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "workloads", nargs="*", help=f"{', '.join(WORKLOADS)}; by default all but learning"
    )
    parser.add_argument("--no-start-up", action="store_true")
    options = parser.parse_args()
    if unknown_names := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"unknown workloads: {', '.join(unknown_names)}")
    os.environ["WCIRS_LIBRARY"] = "library"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    version_timing = None
    if not options.no_start_up:
        version_timing = min(time_in_new_process(["--version"]) for _ in range(3))
        print(f"wcirs --version: {version_timing.cpu_seconds:.2f} CPU seconds")
    with tempfile.TemporaryDirectory() as directory:
        write_synthetic_exam(video_path := Path(directory, "demo.mp4"), 64)
        for name in options.workloads or DEFAULT_WORKLOADS:
            print_workload(name, partial(load_jpegs, video_path), version_timing)


if __name__ == "__main__":
    main()
