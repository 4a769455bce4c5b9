"""What devplug-classify makes of image files, to the bit, and what it refuses."""

import functools
import io
import json
import os
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, PngImagePlugin

import llm_support
from llm_support import copy_checkpoint, damage, edit_json
from vision_support import (
    Classifier,
    make_checkpoint,
    peer_pixels,
    picture,
    resnet_config,
    save_pictures,
    vit_config,
)

assert_refused = functools.partial(llm_support.assert_refused, name="devplug-classify")
VIT = {"image_processor_type": "ViTImageProcessor"}
RGB = Image.fromarray(picture(37, 22))


@pytest.fixture
def classifier(devplug_classify, tmp_path):
    """All that is tested here happens on the host."""
    return Classifier(devplug_classify, "cpu", tmp_path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = resnet_config(embedding_size=4, hidden_sizes=[4], depths=[1])
    return make_checkpoint(tmp_path_factory.mktemp("model"), config)


@pytest.fixture
def with_processor(model, tmp_path):
    def make(**changes):
        folder = copy_checkpoint(model, tmp_path / "model")
        edit_json(folder / "preprocessor_config.json", **changes)
        return folder

    return make


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def write_all(folder, contents):
    """The names say nothing of the format."""
    paths = [folder / f"image{index}" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_png(size, depth, colour, rows, interlaced=False, last=b""):
    """For the kinds that Pillow reads but does not write."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, colour, 0, 0, interlaced))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + data + last + chunk(b"IEND")


def assert_pixels_like_peer(classifier, folder, paths):
    classifier.report(folder, *paths)
    torch.testing.assert_close(classifier.pixels(), peer_pixels(folder, paths), rtol=0, atol=0)


def test_every_kind_of_jpeg_is_read(classifier, with_processor, tmp_path):
    inked = Image.fromarray(picture(37, 22, channels=4), "CMYK")
    files = [encoded(RGB, "JPEG", subsampling=kind) for kind in (0, 1, 2)]
    files += [encoded(RGB, "JPEG", **{option: True}) for option in ("progressive", "keep_rgb")]
    files += [encoded(RGB.convert("L"), "JPEG"), encoded(inked, "JPEG")]
    files += [encoded(RGB, "JPEG", restart_marker_rows=1) + b"trailing bytes"]
    assert_pixels_like_peer(classifier, with_processor(do_resize=False), write_all(tmp_path, files))


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
def test_every_kind_of_png_is_read(classifier, with_processor, tmp_path):
    clear = Image.fromarray(picture(37, 22, channels=4))
    files = [encoded(clear.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    files += [encoded(RGB.quantize(4), "PNG", bits=2, transparency=1)]
    files += [encoded(RGB, "PNG", transparency=RGB.getpixel((0, 0)))]
    files += [encoded(RGB, "PNG").removesuffix(chunk(b"IEND")), encoded(RGB, "PNG")[:-6]]
    files += [raw_png((8, 5), 4, 0, picture(4, 5, channels=1))]
    deep = np.random.default_rng(0).integers(0, 1 << 16, (5, 7, 4)).astype(">u2")
    files += [raw_png((7, 5), 16, kind, deep[..., :n]) for kind, n in ((2, 3), (4, 2), (6, 4))]
    steps = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    passes = [np.asarray(RGB)[y::dy, x::dx] for y, x, dy, dx in [*steps, (1, 0, 2, 1)]]
    files += [raw_png(RGB.size, 8, 2, [row for each in passes for row in each], interlaced=True)]
    assert_pixels_like_peer(classifier, with_processor(do_resize=False), write_all(tmp_path, files))


def test_deep_grey_is_scaled_and_not_clipped(classifier, model, tmp_path):
    deep = np.random.default_rng(0).integers(0, 1 << 16, (22, 37), dtype=np.uint16)
    files = [encoded(Image.fromarray(each), "PNG") for each in (deep, (deep >> 8).astype("u1"))]
    classifier.report(model, *write_all(tmp_path, files))
    assert torch.equal(*classifier.pixels())


def exif(number, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags.update({0x10F: "a camera's maker", 0x112: number})
    return tags.tobytes()


def png_with_text(key, text):
    info = PngImagePlugin.PngInfo()
    info.add_itxt(key, text, zip=True)
    return encoded(RGB, "PNG", pnginfo=info)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_images_are_turned_upright(classifier, model, tmp_path):
    files = [encoded(RGB, "JPEG", exif=exif(number, "<>"[number % 2])) for number in range(10)]
    xmp = b'http://ns.adobe.com/tiff/1.0/ tiff:Orientation="8"'
    files += [encoded(RGB, "JPEG", xmp=xmp), encoded(RGB, "JPEG", xmp=xmp, exif=exif(3))]
    files += [encoded(RGB, "JPEG", exif=exif(6)[:length]) for length in (15, 24)]
    files += [encoded(RGB, "PNG", exif=exif(6))]
    files += [raw_png(RGB.size, 8, 2, np.asarray(RGB), last=chunk(b"eXIf", exif(7)[6:]))]
    files += [png_with_text("XML:com.adobe.xmp", "<tiff:Orientation>5</tiff:Orientation>")]
    files += [png_with_text("Raw profile type exif", f"\nexif\n  99\n{exif(8).hex()}\n")]
    assert_pixels_like_peer(classifier, model, write_all(tmp_path, files))


PROCESSORS = {
    "crop": {},
    "old-keys": {"image_processor_type": ..., "feature_extractor_type": "ConvNextFeatureExtractor"},
    "plain-size": {"size": 25, "crop_pct": 0.9, "resample": 2},
    "padded": {"crop_pct": 1.2, "resample": 1},
    "warped": {"size": 384},
    "cropped-twice": {"do_center_crop": True, "crop_size": {"height": 21, "width": 39}},
    "vit": VIT | {"size": {"height": 24, "width": 41}, "image_mean": ..., "image_std": ...},
    "vit-edge": VIT | {"do_center_crop": True, "crop_size": 27, "resample": 3},
    "raw": {"do_normalize": False, "do_rescale": False},
    "nulls": {"do_resize": None, "do_normalize": None, "do_rescale": None},
    "scalars": {"rescale_factor": 0.01, "image_mean": 1.5, "image_std": 0.7},
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_images_are_resized_and_normalised(classifier, with_processor, tmp_path, name):
    sizes = [(97, 61), (61, 97), (36, 36), (36, 50), (7, 5), (1, 1), (300, 2), (5, 400), (50, 64)]
    paths = save_pictures(tmp_path, sizes[:3] if name == "warped" else sizes)
    assert_pixels_like_peer(classifier, with_processor(**PROCESSORS[name]), paths)


def test_a_long_thin_image_is_not_resized_whole(classifier, model, tmp_path):
    """That would make more pixels than an image may have."""
    line = Image.new("RGB", (2_000_000, 1), (10, 200, 90))
    files = [encoded(image, "PNG") for image in (line, line.crop((0, 0, 1, 1)))]
    classifier.report(model, *write_all(tmp_path, files))
    assert torch.equal(*classifier.pixels())


def bad_files():
    jpeg, png = encoded(RGB, "JPEG"), encoded(RGB, "PNG")
    frame = jpeg.index(b"\xff\xc0") + 5
    progressive = encoded(RGB, "JPEG", progressive=True)
    scans = progressive.index(b"\xff\xda"), progressive.rindex(b"\xff\xd9")
    return [
        (b"", "is empty"),
        (encoded(RGB, "GIF"), "is neither JPEG nor PNG"),
        (b"\xff\xfe text", "cannot be read as JPEG"),
        (b"\x89 some text", "cannot be read as PNG"),
        (jpeg[:100], "cut short"),
        (jpeg[:-200], "cut short"),
        (progressive[:-100], "cut short"),
        (jpeg[:-200] + jpeg[-2:], "Corrupt JPEG data"),
        (progressive[: scans[0]] + progressive[scans[0] : scans[1]] * 99, "JPEG"),
        (jpeg[:frame] + b"\xf0\x00" * 2 + jpeg[frame + 4 :], "61440 x 61440 pixels are beyond"),
        (png[:20], "cut short"),
        (png[:-200], "cut short"),
        (png[:200] + bytes([png[200] ^ 1]) + png[201:], "cannot be read as PNG"),
        (raw_png((5, 9), 8, 2, picture(5, 4)), "Not enough image data"),
        (raw_png((2**31 - 1, 2**31 - 1), 8, 2, []), "pixels are beyond the limit"),
    ]


def test_a_bad_file_fails_no_other(classifier, model, tmp_path):
    contents, causes = zip(*bad_files(), strict=True)
    good = save_pictures(tmp_path, [(40, 30), (30, 40)])
    os.mkfifo(tmp_path / "pipe")
    bad = [*write_all(tmp_path, contents), tmp_path / "absent", tmp_path, tmp_path / "pipe"]
    causes += ("No such file", "folder", "regular file")
    expected, logits = classifier.report(model, *good)["images"], classifier.logits()
    process = classifier.process(model, "--json", good[0], *bad, good[1])
    first, *failed, last = json.loads(process.stdout)["images"]
    assert (process.returncode, [first, last]) == (1, expected)
    assert process.stderr.splitlines() == [f"devplug-classify: {each['error']}" for each in failed]
    for each, path, cause in zip(failed, bad, causes, strict=True):
        assert each["error"].startswith(f"{path}: ") and cause in each["error"]
    assert torch.equal(classifier.logits()[[0, -1]], logits)
    assert classifier.logits()[1:-1].isnan().all()
    assert_refused(classifier.process(model, bad[0]), "is empty")


def test_two_outputs_may_share_a_stream_but_no_file(classifier, model, tmp_path):
    images = save_pictures(tmp_path, [(9, 9)])
    (tmp_path / "link").symlink_to("logits")
    for path in (tmp_path / "logits", "./logits", "link"):
        refused = classifier.process(model, "--graph", path, *images, cwd=tmp_path)
        assert_refused(refused, "two outputs would go to one file")
    assert not (tmp_path / "logits").exists()
    streams = ["--graph", "/dev/stdout", "--graphviz", "/dev/stdout"]
    assert "digraph" in classifier.process(model, *streams, *images).stdout
    (tmp_path / "other").mkdir()
    classifier.report(model, "--graph", tmp_path / "other" / "logits", *images)


def test_odd_names_spoil_neither_json_nor_a_terminal(classifier, model, tmp_path):
    name = os.fsdecode(b"-\xff\x1b.png")
    RGB.save(tmp_path / name)
    options = {"cwd": tmp_path, "errors": "replace"}
    report = json.loads(classifier.process(model, "--json", "--", name, **options).stdout)
    assert report["images"][0]["file"] == "-?\x1b.png"
    assert classifier.process(model, "--", name, **options).stdout.startswith("-??.png\n")


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config", {"model_type": "convnext"}, 'model_type "convnext" is not supported'),
        ("config", {"architectures": ["ResNetModel"]}, "supported: ResNetForImageClassification"),
        ("config", {"layer_type": "wide"}, "supported: basic, bottleneck"),
        ("config", {"hidden_act": "mish"}, 'hidden_act "mish" is not supported'),
        ("config", {"depths": [1, 1]}, "hidden_sizes and depths must be lists of one length"),
        ("config", {"depths": [0]}, "depths must be a whole number"),
        ("config", {"depths": [2]}, "lack tensor 'resnet.encoder.stages.0.layers.1."),
        ("config", {"embedding_size": 6}, "config.json asks for [6, 3, 7, 7]"),
        ("config", {"num_channels": 4}, "num_channels 4 is not supported"),
        ("preprocessor_config", {"image_processor_type": "CLIPImageProcessor"}, "CLIP"),
        ("preprocessor_config", {"resample": 0}, "resample 0 is not supported"),
        ("preprocessor_config", {"size": {"height": 3, "width": 3}}, "size must be"),
        ("preprocessor_config", {"crop_pct": 1e-9}, "crop_pct"),
        ("preprocessor_config", {"image_mean": [0, 0]}, "image_mean must be"),
        ("preprocessor_config", {"image_std": [1, 0, 1]}, "image_std may not be 0"),
        ("preprocessor_config", {"do_center_crop": True}, "needs a crop_size"),
    ],
)
def test_a_setting_is_refused_by_name(classifier, model, tmp_path, file, changes, message):
    folder = copy_checkpoint(model, tmp_path / "model")
    edit_json(folder / f"{file}.json", **changes)
    assert_refused(classifier.process(folder, *save_pictures(tmp_path, [(9, 9)])), message)
    assert not (tmp_path / "logits").exists()


def test_a_model_that_cannot_answer_says_why(classifier, model, tmp_path):
    images = save_pictures(tmp_path, [(9, 9)])
    vit = make_checkpoint(tmp_path / "vit", vit_config(), processor={"size": 24})
    assert_refused(classifier.process(vit, *images), "24 x 24, but the model takes 32 x 32")
    folder = damage(copy_checkpoint(model, tmp_path / "model"), "classifier.1.bias", 3)
    assert_refused(classifier.process(folder, *images), "logits are not finite")
    edit_json(folder / "preprocessor_config.json", crop_pct=32, do_center_crop=True, crop_size=1)
    assert_refused(classifier.process(folder, *images), "nothing of it is left")
    (folder / "preprocessor_config.json").unlink()
    assert_refused(classifier.process(folder, *images), "has no preprocessor_config.json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.png"], "--model is required"),
        (["--model", "."], "name at least one image"),
        (["--top", 0], "--top takes a number from 1"),
        (["--dtype", "f64"], "--dtype takes f32, f16 or bf16"),
        (["a.png", "--batch"], "--batch needs a value"),
        (["a.png", "--fuse"], "unknown option '--fuse'"),
    ],
)
def test_wrong_usage_is_refused(devplug_classify, arguments, message):
    assert_refused(devplug_classify(*arguments), message, "--help", status=2)
