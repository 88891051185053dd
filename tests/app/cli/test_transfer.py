from tests.support.transfers import sign_read


def test_transfer_commands_carry_encrypted_exam(run_cli, library, exam, tmp_path, monkeypatch):
    sign_read(library)
    path, passphrase_path = tmp_path / "exam.wcirs-exam", tmp_path / "passphrase.txt"
    passphrase_path.write_bytes(b"\xef\xbb\xbffour unrelated words\r\n")
    export = ("transfer", "export", exam.id, "--out", path, "--passphrase-file", passphrase_path)
    assert run_cli(*export, "--json").json["encrypted"]
    assert "already exists" in run_cli(*export).stderr

    command = ("transfer", "import", path, "--library", tmp_path / "remote", "--json")
    result = run_cli(*command)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "no passphrase" in result.stderr
    monkeypatch.setenv("WCIRS_PASSPHRASE", "four unrelated words")
    assert run_cli(*command).json == {"exam": 1, "outcome": "added", "conflicts": []}
    assert run_cli(*command).json["outcome"] == "unchanged"


def test_transfer_export_states_that_file_is_not_encrypted(run_cli, exam, tmp_path):
    result = run_cli("transfer", "export", exam.id, "--out", tmp_path / "exam.wcirs-exam")
    assert result.exit_code == 0
    assert "not encrypted" in result.stderr
