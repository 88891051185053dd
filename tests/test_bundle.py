"""The packaging scripts are never imported by the program, so a rename can break them unnoticed."""

import ast
from importlib import import_module


def test_packaging_scripts_import_existing_names(pytestconfig):
    directory = pytestconfig.rootpath / "packaging"
    imports = [
        (path.name, node.module, alias.name)
        for path in (*directory.rglob("*.py"), *directory.rglob("*.spec"))
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("wcirs_")
        for alias in node.names
    ]
    assert ("wcirs.spec", "wcirs_resources", "ICON") in imports
    assert [
        (script, module, name)
        for script, module, name in imports
        if not hasattr(import_module(module), name)
    ] == []
