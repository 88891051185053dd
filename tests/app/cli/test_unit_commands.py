from wcirs_app.cli.console import print_table


def test_handover_commands_pass_read_and_list_differences(run_cli, library, exam):
    finding_id = library.list_findings(exam)[0].id
    run_cli("decide", exam.id, finding_id, "confirmed", "--reader", "N")
    assert "No read" in run_cli("handover", "take", exam.id, "--reader", "C").stderr
    run_cli("handover", "give", exam.id, "--reader", "N", "--to", "C", "--note", "Urgent")
    assert run_cli("decide", exam.id, finding_id, "unsure", "--reader", "N").exit_code == 1
    (entry,) = run_cli("worklist", "--assignee", "c", "--json").json
    assert (entry["stage"], entry["findings"]["confirmed"]) == ("handed over", {"erosion": 1})
    assert "Note: Urgent" in run_cli("handover", "take", exam.id, "--reader", "C").stdout
    assert run_cli("handover", "recall", exam.id, "--reader", "N").exit_code == 1
    run_cli("decide", exam.id, finding_id, "rejected", "--reader", "C")
    comparison = run_cli("handover", "differences", exam.id, "--reader", "N", "--json").json
    assert [(item["pre_read"], item["final"]) for item in comparison["differences"]] == [
        ("confirmed", "rejected")
    ]


def test_worklist_command_prints_priority_and_model_scope(run_cli, library, exam):
    run_cli("assign", exam.id, "--to", "B", "--urgency", "URGENT")
    output = run_cli("worklist").stdout
    assert "Urgent. Model suspects bleeding" in output
    assert "The model looks for" in output
    assert run_cli("worklist", "--assignee", "", "--json").json == []


def test_referral_and_patient_commands_store_exam_details(run_cli, library, exam):
    run_cli("referral", exam.id, "--indication", "Anaemia")
    assert "Indication: Anaemia" in run_cli("referral", exam.id, "--device", "Capsule").stdout
    run_cli("patient", exam.id, "--sex", "Female", "--accession", " A1 ")
    assert run_cli("patient", exam.id, "--name", "X", "--accession", "1" * 17).exit_code == 1
    exam = library.exam(exam.id)
    assert (exam.identifiers.sex, exam.identifiers.accession_number) == ("F", "A1")
    assert exam.patient.name == ""


def test_print_table_aligns_long_table(capsys):
    print_table(("Exam", "Name", "State"), [(1, "a\x1bb", None), *[(22, "Wide name", "new")] * 300])
    assert capsys.readouterr().out.splitlines()[:3] == [
        "Exam  Name       State",
        "1     a b",
        "22    Wide name  new",
    ]
