"""Import a package into a reader's library atomically."""

from collections import deque
from pathlib import Path

from wcirs_core.errors import InvalidStateError
from wcirs_core.library import Library
from wcirs_core.library.disk import require_free_space
from wcirs_core.library.image_store import EncodedImage, ImageRecord, ImageStore
from wcirs_core.library.manifest import (
    ManifestEntry,
    create_entry,
    is_store_intact,
)
from wcirs_core.library.packages import CaseRow
from wcirs_core.library.timing import ClockSource
from wcirs_core.media.clip import Problem
from wcirs_core.study.archive import Archive, open_archive
from wcirs_core.study.formats import (
    MANIFEST_MEMBER,
    Manifest,
    PackedCamera,
    PackedCase,
    get_case_member_names,
)
from wcirs_core.study.packages import Package, load_packages
from wcirs_core.study.packing import ProgressCallback
from wcirs_core.study.studies import find_study

_FILE_DESCRIPTION = "a study's package"
_MAX_BATCH_BYTES = 16 << 20
_DAMAGE_MESSAGE = "the recording is damaged, so images may be wrong or missing"


def read_manifest(path: Path) -> Manifest:
    """Return the manifest of the package at `path`, without importing it."""
    with open_archive(path, _FILE_DESCRIPTION) as archive:
        return archive.read_document(MANIFEST_MEMBER, Manifest)


def open_package(
    library: Library, path: Path, on_progress: ProgressCallback = lambda done, total: None
) -> Package:
    """Import the package at `path`. Opening it again retains its reads and repairs its images.

    `on_progress` counts bytes.
    """
    with open_archive(path, _FILE_DESCRIPTION) as archive:
        manifest = archive.read_document(MANIFEST_MEMBER, Manifest)
        if find_study(library, manifest.study):
            raise InvalidStateError(
                "This library coordinates that study, so it shows the patients and the model's "
                "findings; read the package on another computer or in another library."
            )
        with library.store_files.lock_store(manifest.assignment.hex):
            importer = _PackageImporter(library, archive, manifest, on_progress)
            for existing_package in load_packages(library):
                if existing_package.manifest.assignment == manifest.assignment:
                    importer.repair_stores(existing_package)
                    return existing_package
            require_free_space(library.directory, archive.size)
            with library.store_files.track_pending_store(manifest.assignment.hex):
                return importer.import_package()


def _build_source_hash(manifest: Manifest, position: int) -> str:
    """Return a case's source hash. A package's hashes have one prefix, and so one store lock."""
    return f"{manifest.assignment.hex}{position:032x}"


class _PackageImporter:
    def __init__(
        self, library: Library, archive: Archive, manifest: Manifest, on_progress: ProgressCallback
    ) -> None:
        self._library, self._archive, self._manifest = library, archive, manifest
        self._on_progress = on_progress
        self._written_bytes = 0

    def import_package(self) -> Package:
        """Write the image stores, and then add all rows in one transaction."""
        library, manifest = self._library, self._manifest
        # Outside the transaction, so that a reader's decision does not wait for the images.
        cases = [self._store_images(position) for position in range(manifest.cases)]
        with library.open_transaction():
            package_id = library.packages.add_package(
                manifest.assignment, manifest.arm, manifest.model_dump_json()
            )
            for position, (case, entries) in enumerate(cases):
                self._register_case(package_id, position, case, entries)
            package = Package(library, package_id)
            library.packages.record_change(package_id, "opened", after=package)
        return package

    def repair_stores(self, package: Package) -> None:
        """Extract the images again for each case of `package` whose store is lost or corrupt."""
        repository = self._library.packages
        for position, exam in enumerate(repository.list_cases(package.id)):
            store_path = self._library.store_files.get_path(exam.source_hash)
            image_manifest = repository.load_image_manifest(exam.id)
            if is_store_intact(store_path, exam.image_count, image_manifest):
                continue
            metadata_name, jpegs_name = get_case_member_names(position)
            case = self._archive.read_document(metadata_name, PackedCase)
            if len(case.images) != exam.image_count:
                raise self._archive.corruption_error
            # Verify the member's checksum before the old store is removed.
            jpeg_sizes = (image.size for image in case.images)
            deque(self._archive.iter_chunks(jpegs_name, jpeg_sizes), maxlen=0)
            _, entries = self._store_images(position)
            repository.replace_image_manifest(exam.id, entries)

    def _store_images(self, position: int) -> tuple[PackedCase, list[ManifestEntry]]:
        """Write a case's image store. Return the case without `images`, and their entries."""
        metadata_name, jpegs_name = get_case_member_names(position)
        case = self._archive.read_document(metadata_name, PackedCase)
        if case.proposals and self._manifest.model is None:
            raise self._archive.corruption_error
        source_hash = _build_source_hash(self._manifest, position)
        self._library.store_files.remove_store(source_hash)  # a crash can leave a partial store
        batch: list[EncodedImage] = []
        entries: list[ManifestEntry] = []
        batch_bytes = 0
        with ImageStore(self._library.store_files.get_path(source_hash)) as store:
            jpegs = self._archive.iter_chunks(jpegs_name, (image.size for image in case.images))
            for image_index, jpeg in enumerate(jpegs):
                batch.append(EncodedImage(_create_image_record(case, image_index), jpeg, None))
                try:
                    entries.append(create_entry(batch[-1]))
                except ValueError:  # not a JPEG
                    raise self._archive.corruption_error from None
                batch_bytes += len(jpeg)
                if batch_bytes > _MAX_BATCH_BYTES or image_index == len(case.images) - 1:
                    store.append_images(batch)
                    self._written_bytes += batch_bytes
                    self._on_progress(self._written_bytes, self._archive.size)
                    batch, batch_bytes = [], 0
        return case.model_copy(update={"images": ()}), entries

    def _register_case(
        self, package_id: int, position: int, case: PackedCase, entries: list[ManifestEntry]
    ) -> None:
        library, manifest = self._library, self._manifest
        row = CaseRow(
            source_hash=_build_source_hash(manifest, position),
            name=f"Case {position + 1:,} of {manifest.cases:,}",
            is_synthetic=case.synthetic,
            recorded_clock=case.clock,
            view_count=max((camera_count for _, camera_count in case.cameras), default=1),
            damage=[Problem(first, last, _DAMAGE_MESSAGE) for first, last in case.damage],
            image_entries=entries,
        )
        exam_id = library.packages.add_case(package_id, row)
        if model := manifest.model:
            grouping_id = library.scans.add_external_scan(
                exam_id, len(entries), model.sha256, model.card, model.threshold
            )
            for record in case.proposals:
                library.packages.add_proposal(exam_id, grouping_id, record.lesion, record.score)


def _create_image_record(case: PackedCase, image_index: int) -> ImageRecord:
    image = case.images[image_index]
    is_burned_in = case.clock == ClockSource.BURNED_IN and image.seconds is not None
    camera, camera_count = case.cameras[image_index] if case.cameras else PackedCamera(0, 1)
    return ImageRecord(
        number=image_index,
        clip=image.clip,
        frame=image_index,
        cut=image.cut,
        x=0,
        y=0,
        colour=image.colour,
        change=image.change,
        burned_in_seconds=round(image.seconds or 0) if is_burned_in else None,
        dicom_seconds=image.seconds if case.clock == ClockSource.DICOM else None,
        view=camera,
        view_count=camera_count,
    )
