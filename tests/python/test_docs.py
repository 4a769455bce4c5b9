"""The examples in the docs, run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from mpi_support import mpirun, require_mpi

DOCS = Path(__file__).parents[2] / "docs"


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)


def build_example(page, prefix, tmp_path):
    """Gives the settings that tmp_path/a.out runs with."""
    (tmp_path / "example.c").write_text(code_blocks(page, "c")[0])
    flags = "$(pkg-config --cflags --libs devplug)"
    subprocess.run(
        f"cc -std=c99 -Wall -Wextra -Werror example.c {flags}",
        shell=True,
        check=True,
        cwd=tmp_path,
        env=os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")},
    )
    return {"LD_LIBRARY_PATH": f"{prefix}/lib:{os.getenv('LD_LIBRARY_PATH', '')}"}


def test_the_collectives_example_counts_the_ranks(prefix, device, tmp_path):
    require_mpi(prefix)
    env = build_example("collectives.md", prefix, tmp_path)
    result = mpirun(*[[tmp_path / "a.out", device.id]] * 3, env=env)
    assert (result.returncode, result.stdout) == (0, "3 ranks\n"), result.stderr


def test_the_framework_example_builds_with_pkg_config_and_runs(prefix, device, tmp_path):
    env = os.environ | build_example("frameworks.md", prefix, tmp_path)
    printed = subprocess.check_output([tmp_path / "a.out", device.id], env=env, text=True)
    name, value = printed.split(" says ")
    assert name == device.id
    assert float(value) == pytest.approx(0.731059, abs=2e-6)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


def test_links_between_pages_lead_somewhere():
    links = [
        (page.parent / target if target else page, anchor)
        for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path, name) for path, name in links if name and name not in anchors_of(path)] == []
