"""The PyInstaller specification that build.py runs: two executables with common libraries."""

import sys
from pathlib import Path

from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, copy_metadata
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

from wcirs_resources import ICON

SPEC_DIRECTORY = Path(CONF["specpath"])
sys.path.insert(0, str(SPEC_DIRECTORY))

from contents import EXCLUDED_MODULES, select_required_binaries  # noqa: E402
from notices import write_licences  # noqa: E402

icon_path = Path(CONF["workpath"], "icon.png")  # PyInstaller converts it to .ico on Windows
icon_reader = QImageReader(str(ICON))
icon_reader.setScaledSize(QSize(256, 256))
icon_reader.read().save(str(icon_path))

analysis = Analysis(
    [str(SPEC_DIRECTORY / "start.py")],
    # OpenVINO loads its plugins by name, so nothing links to them.
    binaries=collect_dynamic_libs("openvino", search_patterns=["*.dll", "*.so", "*.so.*"]),
    datas=collect_data_files("wcirs_resources") + copy_metadata("wcirs-reader", recursive=True),
    # pydicom imports pylibjpeg by name, and pylibjpeg finds libjpeg through its entry points.
    # PyNaCl's extension module imports _cffi_backend.
    hiddenimports=["libjpeg", "pylibjpeg", "_cffi_backend"],
    excludes=EXCLUDED_MODULES,
    hooksconfig={"matplotlib": {"backends": ["Agg", "SVG"]}},
)
binaries = select_required_binaries(analysis.binaries)
removed_names = {name for name, _, _ in analysis.binaries} - {name for name, _, _ in binaries}
datas = [
    entry for entry in analysis.datas if entry[2] != "SYMLINK" or entry[1] not in removed_names
]

modules = PYZ(analysis.pure)
executables = [
    EXE(
        modules,
        analysis.scripts,
        exclude_binaries=True,
        name=name,
        console=console,
        icon=str(icon_path),
    )
    for name, console in (("wcirs", True), ("WCIRS Reader", False))
]
bundle = COLLECT(*executables, binaries, datas, name="wcirs-reader")
write_licences(Path(bundle.name, "licences"), [Path(source) for _, source, _ in binaries])
