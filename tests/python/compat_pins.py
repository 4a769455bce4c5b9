"""What the next release must keep, as the text files of tests/compat/frozen.

A file has a line "SUBJECT: WORD WORD..." for each subject. Subjects and words may be added, and
none may go. So what may grow is a word for each item, and what may not is a single word.
"""

import os
from pathlib import Path

FROZEN = Path(__file__).parents[1] / "compat" / "frozen"

# scripts/abi sets it: "update" records additions, and "refreeze" records everything anew.
MODE = os.environ.get("DEVPLUG_TEST_ABI", "check")


def read(name):
    lines = (FROZEN / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    pins = {subject: words.split() for subject, _, words in (x.partition(":") for x in lines)}
    assert pins, f"{name}.txt pins nothing"
    return pins


def breaks(pinned, found):
    lost = [f"{subject} is gone" for subject in pinned if subject not in found]
    return lost + [
        f"{subject} had {word}, and now has {' '.join(found[subject]) or 'nothing'}"
        for subject, words in pinned.items()
        for word in words
        if subject in found and word not in found[subject]
    ]


def refuse(problems):
    assert not problems, "\n".join(["This breaks compatibility; see docs/abi.md.", *problems])


def keep(name, found):
    """Fails if `found` lacks anything that the file pins."""
    assert found, f"no {name} were found"
    if MODE != "refreeze":
        refuse(breaks(read(name), found))
    if MODE != "check":
        lines = [" ".join([f"{subject}:", *words]) + "\n" for subject, words in found.items()]
        (FROZEN / f"{name}.txt").write_text("".join(lines), encoding="utf-8")
