"""Real models on the photographs that come with scikit-image."""

import importlib.util
from pathlib import Path

import pytest
import torch

from llm_support import real_checkpoint
from vision_support import Classifier, peer_logits, peer_pixels

FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]
PHOTOGRAPHS = ["coffee.png", "chelsea.png", "rocket.jpg", "camera.png"]


@pytest.fixture(scope="module")
def photographs(missing):
    package = importlib.util.find_spec("skimage")
    if not package:
        missing("scikit-image is needed for its photographs")
    return [Path(package.origin).parent / "data" / name for name in PHOTOGRAPHS]


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_the_classes_are_those_of_transformers(
    devplug_classify, device_name, tmp_path, missing, photographs, name
):
    folder = real_checkpoint(name, missing, FILES)
    classifier = Classifier(devplug_classify, device_name, tmp_path)
    pixels = peer_pixels(folder, photographs)
    expected = peer_logits(folder, pixels)

    def classes(dtype, count):
        report = classifier.report(folder, "--dtype", dtype, "--top", count, *photographs)
        assert report["routes"]["host"] == 0
        assert report["images"][0]["top"][0]["label"] == "espresso"
        return [[each["index"] for each in image["top"]] for image in report["images"]]

    assert classes("f32", 5) == expected.topk(5).indices.tolist()
    torch.testing.assert_close(classifier.pixels(), pixels, rtol=0, atol=0)
    torch.testing.assert_close(classifier.logits(), expected, rtol=0, atol=2e-4)
    assert classes("bf16", 1) == expected.topk(1).indices.tolist()
