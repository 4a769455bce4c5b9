"""The shared collectives against NCCL itself: its header anywhere, and its library on a GPU."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import collectives_native_rank as rank

GPU_SOURCES = Path(__file__).parents[2] / "sdk" / "gpu"
INCLUDE = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")

CONSTANTS = {
    "SUCCESS": "Success",
    "DRIVER_ERROR": "UnhandledCudaError",
    "SYSTEM_ERROR": "SystemError",
    "INVALID_ARGUMENT": "InvalidArgument",
    "INVALID_USAGE": "InvalidUsage",
    "REMOTE_ERROR": "RemoteError",
    "IN_PROGRESS": "InProgress",
    "I8": "Int8",
    "U8": "Uint8",
    "I32": "Int32",
    "I64": "Int64",
    "F16": "Float16",
    "F32": "Float32",
    "F64": "Float64",
    "BF16": "Bfloat16",
    "SUM": "Sum",
    "PRODUCT": "Prod",
    "MAX": "Max",
    "MIN": "Min",
    "MEAN": "Avg",
}
FIELDS = {name: name for name in ("size", "magic", "version", "blocking")}
FIELDS["unset"] = "cgaClusterSize"
PASSED = {
    "nccl_result": "ncclResult_t",
    "nccl_type": "ncclDataType_t",
    "nccl_fold": "ncclRedOp_t",
    "nccl_id": "ncclUniqueId",
    "nccl_comm": "ncclComm_t",
    "nccl_stream": "cudaStream_t",
}


def test_the_declarations_agree_with_nccls_header(tmp_path):
    if not any((folder / "nccl.h").exists() for folder in (INCLUDE, Path("/usr/include"))):
        pytest.skip("needs nccl.h, in CUDA_HOME or /usr/include")
    facts = [f"(int)NCCL_{ours} == (int)nccl{theirs}" for ours, theirs in CONSTANTS.items()]
    facts += [f"sizeof({ours}) == sizeof({theirs})" for ours, theirs in PASSED.items()]
    facts += [
        f"offsetof(nccl_config, {a}) == offsetof(ncclConfig_t, {b})" for a, b in FIELDS.items()
    ]
    facts += [
        "NCCL_ABI_VERSION == NCCL_VERSION(2, 14, 0)",
        "NCCL_ABI_UNSET == NCCL_CONFIG_UNDEF_INT",
    ]
    lines = ["#include <nccl.h>", "#include <host/nccl_abi.h>"]
    lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    # With NCCL's types in place of ours, a function may be declared again only as it was.
    lines += [f"#define {ours} {theirs}" for ours, theirs in PASSED.items()]
    lines += ["#define nccl_config ncclConfig_t"]
    lines += ["#define AGAIN(result, name, ...) __typeof__(name) name; result name(__VA_ARGS__);"]
    lines += ["NCCL_FUNCTIONS(AGAIN)", "ncclConfig_t config = NCCL_CONFIG_INITIALIZER;"]
    lines += ["int main(void) { return config.magic != NCCL_ABI_MAGIC; }"]
    (tmp_path / "abi.c").write_text("\n".join(lines))
    flags = ["-isystem", INCLUDE, "-I", GPU_SOURCES]
    subprocess.run(["cc", *flags, tmp_path / "abi.c", "-o", tmp_path / "abi"], check=True)
    subprocess.run([tmp_path / "abi"], check=True)


def run(device, scene, *arguments):
    command = rank.command(device.id, scene, *arguments)
    return json.loads(subprocess.check_output(command, timeout=300).splitlines()[-1])


def test_one_rank_gives_numpys_results(cuda_device):
    report = run(cuda_device, rank.results, 3 << 20)
    assert report.get("transport") == "native", report
    assert report["library"].startswith("NCCL 2.") and report["checks"] > 400


def test_a_rank_that_never_joins_is_an_error(cuda_device):
    report = run(cuda_device, rank.ids, 5)
    assert "not every rank came to the making of a communicator within 5 s" in report["alone"][1]
    assert report["seconds"] < 60
