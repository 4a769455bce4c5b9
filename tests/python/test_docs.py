"""The examples in the docs, run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)


def test_the_framework_example_builds_with_pkg_config_and_runs(prefix, device, tmp_path):
    (tmp_path / "example.c").write_text(code_blocks("frameworks.md", "c")[0])
    flags = "$(pkg-config --cflags --libs devplug)"
    subprocess.run(
        f"cc -std=c99 -Wall -Wextra -Werror example.c {flags}",
        shell=True,
        check=True,
        cwd=tmp_path,
        env=os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")},
    )
    printed = subprocess.check_output(
        [tmp_path / "a.out", device.id],
        env=os.environ | {"LD_LIBRARY_PATH": f"{prefix}/lib:{os.getenv('LD_LIBRARY_PATH', '')}"},
        text=True,
    )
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
