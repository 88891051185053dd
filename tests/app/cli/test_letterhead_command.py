import numpy as np

from wcirs_core.pixels import write_image


def test_letterhead_command_keeps_values_that_are_not_given(run_cli, tmp_path):
    write_image(tmp_path / "logo.png", np.zeros((20, 30, 3), np.uint8))
    run_cli("letterhead", "--name", "Unit", "--logo", tmp_path / "logo.png")
    run_cli("letterhead", "--address", "Road", "--address", "Town")
    assert run_cli("letterhead", "--name", "New", "--logo", tmp_path / "missing.png").exit_code == 1
    assert run_cli("letterhead").stdout == "Unit\nRoad\nTown\nLogo: 30 x 20 pixels\n"
    assert run_cli("letterhead", "--no-logo").stdout == "Unit\nRoad\nTown\n"
    run_cli("letterhead", "--clear")
    assert run_cli("letterhead").stdout == "No letterhead is set.\n"
