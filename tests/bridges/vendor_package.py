"""The package that `devctl new acme` makes, built and installed as its vendor would.

A test file imports the fixture `vendor_plugins` from here. The build is kept in pytest's cache, so
that the sessions of several frameworks pay for it once.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = 'autoreconf -i && ./configure --prefix="$1" && make install'


def digest(*folders):
    """Of all that the build depends on: the files in those folders, and the compiler's settings."""
    summary = hashlib.sha256(repr([os.environ.get(name) for name in ("CC", "CFLAGS")]).encode())
    for folder in folders:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            summary.update(bytes(path.relative_to(folder)) + path.read_bytes())
    return summary.hexdigest()


def run(command, folder, prefix):
    env = os.environ | {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=600
    )
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]


@pytest.fixture(scope="session")
def vendor_plugins(pytestconfig, tmp_path_factory):
    """The folder, for DEVPLUG_PATH, that holds the plugin `acme`."""
    for tool in ("autoreconf", "libtoolize", "pkg-config"):
        if not shutil.which(tool):
            missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            missing(f"{tool} is needed to build the package of devctl new")
    prefix = Path(os.environ["DEVPLUG_TEST_PREFIX"]).resolve()
    work = tmp_path_factory.mktemp("vendor")
    run(["devctl", "new", "acme", "source"], work, prefix)
    wanted = digest(work / "source", prefix / "include/devplug")

    cache = getattr(pytestconfig, "cache", None)
    kept = cache.mkdir("vendor_package") if cache else work
    stamp, installed = kept / "digest", kept / "installed"
    with open(kept / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            stamp.unlink(missing_ok=True)
            shutil.rmtree(installed, ignore_errors=True)
            run(["sh", "-c", BUILD, "sh", installed], work / "source", prefix)
            stamp.write_text(wanted)
    return installed / "lib/devplug"
