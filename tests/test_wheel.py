import shutil
import tomllib
import zipfile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.processes import run_python

PACKAGES = ("wcirs_core", "app/wcirs_app", "resources/wcirs_resources")


def test_wheel_contains_exactly_the_modules_and_resources(pytestconfig, tmp_path):
    expected = set()
    for package in PACKAGES:
        package_copy = tmp_path / package
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(pytestconfig.rootpath / package, package_copy, ignore=ignored)
        files = (path for path in package_copy.rglob("*") if path.is_file())
        expected |= {path.relative_to(package_copy.parent).as_posix() for path in files}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(pytestconfig.rootpath / name, tmp_path)
    run_python(tmp_path, "-c", "from setuptools import build_meta; build_meta.build_wheel('.')")
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        names = wheel.namelist()
    assert {"wcirs_resources/bundled.wcirs", "wcirs_resources/lettering.onnx"} <= expected
    assert {name for name in names if ".dist-info/" not in name} == expected
    assert any(name.endswith("licenses/LICENSE") for name in names)


def test_dependency_ranges_include_pins_and_exclude_next_major_version(pytestconfig):
    root = pytestconfig.rootpath
    lines = (root / "packaging/constraints.txt").read_text().splitlines()
    pinned_versions = {
        (canonicalize_name(pin.name), str(pin.marker)): Version(str(pin.specifier).lstrip("="))
        for pin in (Requirement(line) for line in lines if "==" in line)
    }
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    for requirement in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["torch"]
    ):
        version = pinned_versions[canonicalize_name(requirement.name), str(requirement.marker)]
        assert version in requirement.specifier, requirement
        assert Version(str(version.major + 1)) not in requirement.specifier, requirement
