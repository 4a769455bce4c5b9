"""Checkpoints and images for devplug-classify, and transformers as its peer."""

import json

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from transformers.image_utils import load_image

from llm_support import report_of

CLASSES = 11
CONVNEXT = {
    "image_processor_type": "ConvNextImageProcessor",
    "size": {"shortest_edge": 32},
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}


def resnet_config(**changes):
    sizes = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1], "num_labels": CLASSES}
    return transformers.ResNetConfig(**(sizes | changes))


def vit_config(**changes):
    """With the usual initializer_range, attention is so flat that its keys hardly matter."""
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "image_size": 32,
        "patch_size": 8,
        "initializer_range": 0.2,
        "num_labels": CLASSES,
    }
    return transformers.ViTConfig(**(sizes | changes))


def make_checkpoint(folder, config, dtype=torch.float32, processor=None, **save_options):
    """Saves a random model. Norms, statistics and biases are random too, so that each matters."""
    torch.manual_seed(0)
    model = transformers.AutoModelForImageClassification.from_config(config)
    for tensor in model.state_dict().values():
        if tensor.dim() == 1:
            tensor += 0.6 * torch.rand_like(tensor) - 0.3
    model.to(dtype).save_pretrained(folder, **save_options)
    usual = CONVNEXT
    if config.model_type == "vit":
        usual = {"image_processor_type": "ViTImageProcessor", "size": config.image_size}
    (folder / "preprocessor_config.json").write_text(json.dumps(usual | (processor or {})))
    return folder


def picture(width, height, seed=0, channels=3):
    """Coloured blotches under noise: pictures differ as wholes, and so does every pixel."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (2, 3, 4), dtype=np.uint8), "CMYK")
    noise = random.integers(-90, 90, (height, width, 4))
    pixels = (np.asarray(coarse.resize((width, height))) + noise).clip(0, 255)
    return pixels[..., :channels].astype(np.uint8)


def save_pictures(folder, sizes):
    paths = [folder / f"{index}.png" for index in range(len(sizes))]
    for index, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        Image.fromarray(picture(*size, seed=index)).save(path)
    return paths


def peer_pixels(folder, paths, mode="RGB"):
    """[C,H,W] for each image. Where torchvision is installed, only the Pil classes use Pillow."""
    name = "ConvNext" if "ConvNext" in (folder / "preprocessor_config.json").read_text() else "ViT"
    kind = getattr(transformers, f"{name}ImageProcessorPil", None)
    processor = (kind or getattr(transformers, f"{name}ImageProcessor")).from_pretrained(folder)
    images = [load_image(str(path)).convert(mode) for path in paths]
    return [processor(image, return_tensors="pt").pixel_values[0].float() for image in images]


def peer_logits(folder, pixels):
    model = transformers.AutoModelForImageClassification.from_pretrained(
        folder, dtype=torch.float32
    )
    with torch.inference_mode():
        return torch.cat([model.eval()(image[None]).logits for image in pixels])


class Classifier:
    """Runs devplug-classify on a device, and keeps the files of its latest run in `scratch`."""

    def __init__(self, program, device, scratch):
        self.program, self.device, self.scratch = program, device, scratch

    def process(self, model, *arguments, **options):
        files = ["--logits", self.scratch / "logits", "--pixels", self.scratch / "pixels"]
        common = ["--model", model, "--device", self.device, *files]
        return self.program(*common, *arguments, **options)

    def report(self, model, *arguments, env=None):
        return report_of(self.process(model, "--json", *arguments, env=env))

    def logits(self):
        return load_file(self.scratch / "logits")["logits"].clone()

    def pixels(self):
        saved = load_file(self.scratch / "pixels")
        return [saved[name].permute(2, 0, 1).clone() for name in sorted(saved, key=int)]
