"""devplug-classify against transformers, with tiny random models. These need no network."""

import json

import pytest
import torch

from llm_support import DTYPES, edit_json
from vision_support import (
    CLASSES,
    Classifier,
    make_checkpoint,
    peer_logits,
    peer_pixels,
    resnet_config,
    save_pictures,
    vit_config,
)

GREY = {"image_mean": [0.4], "image_std": [0.3]}
FUSED = "fused_conv2d_add_act"


@pytest.fixture
def classifier(devplug_classify, device_name, tmp_path):
    return Classifier(devplug_classify, device_name, tmp_path)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """None is tall: for those, Pillow's releases differ in the order of their two passes."""
    return save_pictures(tmp_path_factory.mktemp("images"), [(50, 40), (70, 33), (20, 20)])


@pytest.fixture(scope="module", params=[resnet_config, vit_config], ids=["resnet", "vit"])
def model(request, tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("model"), request.param())


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("resnet"), resnet_config())


def assert_like_peer(ours, folder, images, dtype="f32", mode="RGB"):
    """The error is a share of the largest logit."""
    expected = peer_logits(folder, peer_pixels(folder, images, mode))
    allowed = {"f32": 2e-5, "f16": 4e-3, "bf16": 3e-2}[dtype] * expected.abs().max().item()
    assert (expected[0] - expected[1]).abs().max() > 2 * allowed, "the images must matter"
    torch.testing.assert_close(ours, expected, rtol=0, atol=allowed)


@pytest.mark.parametrize("fusing", [[], ["--no-fuse"]], ids=["fused", "unfused"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_logits_are_those_of_transformers(classifier, model, images, dtype, fusing):
    report = classifier.report(model, "--dtype", dtype, *fusing, *images)
    graph = report["graph"]
    assert (report["dtype"], report["routes"]["host"], graph["batch"]) == (dtype, 0, 3)
    assert (graph["nodes"] < graph["captured_nodes"]) == (graph["fusions_made"] > 0) == (not fusing)
    assert_like_peer(classifier.logits(), model, images, dtype)


VARIANTS = {
    "basic": resnet_config(layer_type="basic", hidden_sizes=[8, 12]),
    "basic-halved": resnet_config(layer_type="basic", downsample_in_first_stage=True),
    "early-stride": resnet_config(downsample_in_bottleneck=True, downsample_in_first_stage=True),
    "odd-widths": resnet_config(embedding_size=5, hidden_sizes=[13, 13, 22], depths=[1, 1, 1]),
    "resnet-silu": resnet_config(hidden_act="silu"),
    "resnet-relu6": resnet_config(hidden_act="relu6"),
    "resnet-tanh": resnet_config(hidden_act="tanh"),
    "oblong": vit_config(image_size=[26, 36], patch_size=[4, 12]),
    "no-qkv-bias": vit_config(qkv_bias=False, layer_norm_eps=0.1, num_attention_heads=4),
    "vit-gelu-new": vit_config(hidden_act="gelu_new"),
    "vit-sigmoid": vit_config(hidden_act="sigmoid"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_option_of_the_config_is_honoured(classifier, tmp_path, images, name):
    folder = make_checkpoint(tmp_path / "model", VARIANTS[name])
    classifier.report(folder, *images)
    assert_like_peer(classifier.logits(), folder, images)


@pytest.mark.parametrize("config", [resnet_config, vit_config])
def test_a_model_with_one_channel_sees_grey(classifier, tmp_path, images, config):
    folder = make_checkpoint(tmp_path / "model", config(num_channels=1), processor=GREY)
    classifier.report(folder, *images)
    assert_like_peer(classifier.logits(), folder, images, mode="L")


def test_shards_in_bf16_with_the_new_names_load(classifier, tmp_path, images):
    saving = {"max_shard_size": "10KB", "save_original_format": False}
    folder = make_checkpoint(tmp_path / "model", vit_config(head_dim=8), torch.bfloat16, **saving)
    assert classifier.report(folder, *images)["dtype"] == "bf16"
    classifier.report(folder, "--dtype", "f32", *images)
    assert_like_peer(classifier.logits(), folder, images)


def test_a_last_batch_may_be_smaller(classifier, model, images):
    assert classifier.report(model, "--batch", 2, *images, *images[:2])["graph"]["batch"] == 2
    assert_like_peer(classifier.logits(), model, images + images[:2])


def test_a_resnet_takes_images_at_their_own_sizes(classifier, tmp_path):
    folder = make_checkpoint(tmp_path / "model", resnet_config(), processor={"do_resize": False})
    images = save_pictures(tmp_path, [(30, 21), (30, 21), (21, 30), (1, 1), (30, 21)])
    assert classifier.report(folder, *images)["graph"]["batch"] == 2
    assert_like_peer(classifier.logits(), folder, images)


@pytest.mark.parametrize(
    ("problem", "score"),
    [
        (None, lambda logits: logits.softmax(0)),
        ("multi_label_classification", torch.sigmoid),
        ("regression", torch.clone),
    ],
)
def test_the_best_classes_come_with_their_scores(classifier, tmp_path, images, problem, score):
    folder = make_checkpoint(tmp_path / "model", resnet_config(problem_type=problem))
    edit_json(folder / "config.json", id2label={i: f"café {i}" for i in range(CLASSES)})
    top = classifier.report(folder, "--top", 3, images[0])["images"][0]["top"]
    best = score(classifier.logits()[0]).topk(3)
    assert [each["index"] for each in top] == best.indices.tolist()
    assert [each["score"] for each in top] == pytest.approx(best.values.tolist(), rel=1e-5)
    lines = [f"  {each['score']:.4f}  café {each['index']}" for each in top]
    printed = classifier.process(folder, images[0], "--top", 3).stdout
    assert printed.splitlines() == [str(images[0]), *lines]


def test_every_convolution_takes_in_its_add_and_activation(classifier, resnet, images, tmp_path):
    files = ["--graph", tmp_path / "text", "--graphviz", tmp_path / "dot"]
    graph = classifier.report(resnet, *files, *images)["graph"]
    convolutions, pools, head = 1 + 3 * 3 + 2, 2, 1
    assert graph["nodes"] == convolutions + pools + head
    assert FUSED in (tmp_path / "text").read_text()
    assert (tmp_path / "dot").read_text().startswith("digraph")


@pytest.mark.usefixtures("discrete")
def test_without_the_fused_convolution_it_runs_unfused(classifier, resnet, images, devctl):
    names = [op["name"] for op in json.loads(devctl("ops", "ref", "--json").stdout)["ops"]]
    withheld = ",".join(name for name in names if name not in (FUSED, "elementwise_chain"))
    env = {"DEVPLUG_FALLBACK": "error", "DEVPLUG_VALIDATE": 1}
    arguments = [resnet, "--device", "discrete", *images]
    fused, fused_logits = classifier.report(*arguments, env=env), classifier.logits()
    classifier.report(*arguments, "--no-fuse", env=env)
    unfused_logits = classifier.logits()
    report = classifier.report(*arguments, env=env | {"DISCRETE_OPS": withheld})
    graph = report["graph"]
    assert graph["fusions_made"] == 0 < fused["graph"]["fusions_made"] <= graph["fusions_declined"]
    assert report["routes"] == {"native": graph["captured_nodes"], "composed": 0, "host": 0}
    assert torch.equal(classifier.logits(), unfused_logits)
    torch.testing.assert_close(unfused_logits, fused_logits)
    assert_like_peer(unfused_logits, resnet, images)


@pytest.mark.usefixtures("discrete")
def test_the_primitives_are_enough(classifier, model, images):
    env = {"DISCRETE_TRAITS": "primitives", "DEVPLUG_FALLBACK": "error", "DEVPLUG_VALIDATE": 1}
    report = classifier.report(model, "--device", "discrete", "--batch", 2, *images, env=env)
    assert report["routes"]["host"] == 0 < report["routes"]["composed"]
    assert_like_peer(classifier.logits(), model, images)


def test_the_minimal_plugin_runs_it_on_the_host(classifier, model, images, prefix, missing):
    folder = prefix.parent / "samples" / "minimal-plugin" / ".libs"
    if not folder.exists():
        missing("the minimal plugin is in the build around the prefix")
    arguments = [model, "--device", "minimal", *images]
    env = {"DEVPLUG_PATH": folder, "DEVPLUG_FALLBACK": "allow"}
    report = classifier.report(*arguments, "--repeat", 2, env=env)
    assert report["routes"]["host"] == 3 * report["graph"]["host_nodes"] > 0
    assert 0 < report["seconds"]["fastest_replay"] <= report["seconds"]["median_replay"]
    assert_like_peer(classifier.logits(), model, images)
    refused = classifier.process(*arguments, env=env | {"DEVPLUG_FALLBACK": "error"})
    assert (refused.returncode, refused.stdout) == (1, "") and "conv2d" in refused.stderr
