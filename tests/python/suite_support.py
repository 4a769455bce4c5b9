"""Helpers for the tests of `devctl test`."""

import json
import os
import subprocess

# The operators with DP_OP_COMPOSITE, for which no device needs a kernel.
COMPOSITE = {"fused_moe", "elementwise_chain", "addcmul", "addcdiv", "lerp"}


def best_route(op, device):
    """The route of an operator on a device of one of our own plugins."""
    if op == "elementwise_chain" and device.startswith(("cpu", "cuda")):
        return "native"
    return "composed" if op in COMPOSITE else "native"


def run_suite(devctl, device, *options, **settings):
    """Returns the JSON report, having checked that the exit status agrees with it."""
    result = devctl("test", device, "--json", *options, env=settings)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (report["failed"] > 0), result.stderr
    return report


def cases_of(report, status):
    return [case for case in report["cases"] if case["status"] == status]


def reproduce(case, **settings):
    """Runs the case's line in a shell, which has no DEVPLUG_* but those that the line sets."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("DEVPLUG_")}
    return subprocess.run(
        f"ulimit -c 0; {case['reproduce']}",
        shell=True,
        env=kept | settings,
        capture_output=True,
        text=True,
        timeout=120,
    )
