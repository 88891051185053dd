import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from wcirs_app import desktop


@pytest.fixture(autouse=True)
def menu_entry_path(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    return tmp_path / "applications" / "wcirs-reader.desktop"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has menu entries")
def test_install_menu_entry_updates_and_escapes_path(menu_entry_path):
    desktop.install_menu_entry(Path("/old/WCIRS Reader"))
    desktop.install_menu_entry(Path('/100% "$new"\n/WCIRS Reader'))
    fields = dict(line.split("=") for line in menu_entry_path.read_text().splitlines()[1:])
    assert fields["Exec"] == r'"/100%% \\"\\$new\\"\n/WCIRS Reader" %F'
    assert Path(fields["Icon"]).is_file()


def test_main_shows_startup_error_without_logging_it(qapp, tmp_path, monkeypatch, capfd):
    dialog_texts = []

    def close_dialog():
        box = QApplication.activeModalWidget()
        dialog_texts.append(box.text())
        box.close()

    QTimer.singleShot(0, close_dialog)
    monkeypatch.setattr(sys, "argv", ["WCIRS Reader", str(tmp_path / "Zzyzx.mp4")])
    with pytest.raises(SystemExit, match="1"):
        desktop.main()
    assert "Zzyzx.mp4" in dialog_texts[0]
    assert "Zzyzx" not in "".join(capfd.readouterr())
