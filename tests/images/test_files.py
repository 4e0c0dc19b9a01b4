"""A file gives the result of the array that it holds, or an error that names it."""

import io
import shutil
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile, ImageSequence, PngImagePlugin
from support import ROOT, assert_same, digits, p_of, scenes, write_folder
from support.classifiers import small_resnet, small_vit, torch_classifier

from abn_drift import ABNDrift, load_detector, shifts
from abn_drift.images.files import common_form, decode
from abn_drift.images.form import Form
from abn_drift.networks import build_abn
from abn_drift.networks.processor import HubProcessor

pytestmark = pytest.mark.usefixtures("rough_causes")

RGB = scenes(1, 0, 20, 24)[0][0]
GREY = RGB[..., 0]
DEEP = RGB.astype(np.uint16) * 16 + 3
BANDS = np.dstack([DEEP, DEEP[::-1, :, :2]])
PALETTE = np.random.default_rng(0).integers(0, 256, (256, 3)).astype(np.uint8)
HEIC = ROOT / "tests" / "fixtures" / "heic"


def read(path):
    return decode(path, common_form([path]))[0]


def quick(x, channels=1, side=16, **options):
    """With an untrained network, which is enough for the pixels' own signals."""
    model = build_abn((side, side, channels), 2, backend="pytorch")
    return ABNDrift(x, model=model, verbose=0, **options)


def write_tiffs(folder, images):
    folder.mkdir(parents=True)
    for i, image in enumerate(images):
        tifffile.imwrite(folder / f"{i}.tif", image)
    return folder


def tiff(x, **options):
    return lambda path: tifffile.imwrite(path, x, **options)


def pillow(image, format, **options):
    return lambda path: image.save(path, format, **options)


def raw(data):
    return lambda path: path.write_bytes(data)


def with_thumbnail(first, **options):
    def write(path):
        with tifffile.TiffWriter(path) as file:
            for small in (first, not first):
                marks = options if small else {}
                file.write(RGB[::4, ::4] if small else RGB, metadata=None, **marks)

    return write


def turned(orientation):
    """What a camera stores when the upright picture is `RGB`."""
    undo = {2: [0], 3: [3], 4: [1], 5: [5], 6: [2], 7: [6], 8: [4]}.get(orientation, [])
    image = Image.fromarray(RGB)
    return image.transpose(undo[0]) if undo else image


OME = """<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">
<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="24" SizeY="20"
SizeC="10" SizeZ="1" SizeT="1"><TiffData/></Pixels></Image></OME>"""
LAYOUTS = {
    "float grey": (tiff(GREY / np.float32(255)), GREY / np.float32(255)),
    "float colour": (tiff(RGB / 255.0), RGB / 255.0),
    "half floats": (tiff(GREY.astype("f2")), GREY),
    "int16": (tiff(GREY.astype("i2") * 9 - 1000), GREY.astype("i2") * 9 - 1000),
    "int8": (tiff(GREY.view("i1")), GREY.view("i1")),
    "uint32": (tiff(GREY.astype("u4") << 24), GREY.astype("u4") << 24),
    "big-endian": (tiff(DEEP, byteorder=">"), DEEP),
    "planar": (tiff(DEEP.transpose(2, 0, 1), planarconfig="separate", photometric="rgb"), DEEP),
    "tiled BigTIFF": (tiff(DEEP, tile=(16, 16), bigtiff=True), DEEP),
    "five bands": (tiff(BANDS, planarconfig="contig"), BANDS),
    "five planes": (tiff(BANDS.transpose(2, 0, 1), planarconfig="separate"), BANDS),
    "five bands, unmarked": (tiff(BANDS), BANDS),
    "five planes, unmarked": (tiff(BANDS.transpose(2, 0, 1)), BANDS),
    **{
        f"stale description {i}": (tiff(GREY, description=text, metadata=None), GREY)
        for i, text in enumerate(
            ['{"shape": [10, 20, 24]}', '{"shape": [1', "ImageJ=1.5\nimages=9\nchannels=9", OME]
        )
    },
    "ImageJ channels": (
        tiff(BANDS.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
        BANDS,
    ),
    "infrared as alpha": (tiff(BANDS[..., :4]), BANDS[..., :4]),
    "LZW": (tiff(DEEP, compression="lzw", predictor=True), DEEP),
    "zstd": (tiff(DEEP, compression="zstd"), DEEP),
    "fax": (pillow(Image.fromarray(GREY > 110), "TIFF", compression="group4"), 255 * (GREY > 110)),
    "one bit": (tiff(GREY > 110, photometric="miniswhite"), 255 * (GREY <= 110)),
    "white is zero": (tiff(DEEP[..., 0], photometric="miniswhite"), 65535 - DEEP[..., 0]),
    "palette": (tiff(GREY, colormap=PALETTE.T.astype("u2") * 257), PALETTE[GREY]),
    "CMYK": (pillow(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    "thumbnail after": (with_thumbnail(False, subfiletype=1), RGB),
    "thumbnail before": (with_thumbnail(True, subfiletype=1), RGB),
    "unmarked thumbnail": (with_thumbnail(False), RGB),
    **{
        f"orientation {n}": (tiff(np.asarray(turned(n)), extratags=[(274, "H", 1, n)]), RGB)
        for n in range(1, 10)
    },
    "turned fax": (
        pillow(
            turned(6).split()[0].point(lambda v: 255 * (v > 110), "1"),
            "TIFF",
            compression="group4",
            tiffinfo={274: 6},
        ),
        255 * (GREY > 110),
    ),
    "12-bit grey PNG": (pillow(Image.fromarray(DEEP[..., 0]), "PNG"), DEEP[..., 0]),
    "12-bit colour PNG": (raw(imagecodecs.png_encode(DEEP)), DEEP),
    "12-bit PGM": (raw(b"P5 24 20 4095\n" + DEEP[..., 0].astype(">u2").tobytes()), DEEP[..., 0]),
    "12-bit PPM": (raw(b"P6\n# camera\n24 20\n4095\n" + DEEP.astype(">u2").tobytes()), DEEP),
    "PBM": (pillow(Image.fromarray(GREY > 110), "PPM"), 255 * (GREY > 110)),
    "WebP": (pillow(Image.fromarray(RGB), "WEBP", lossless=True), RGB),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_is_the_array_that_it_holds(layout, tmp_path):
    write, expected = LAYOUTS[layout]
    write(tmp_path / "image")
    np.testing.assert_array_equal(read(tmp_path / "image"), np.atleast_3d(expected))


@pytest.mark.parametrize(
    "write",
    [
        pillow(Image.fromarray(RGB).convert("YCbCr"), "TIFF"),
        pillow(Image.fromarray(RGB).convert("YCbCr"), "TIFF", compression="tiff_lzw"),
        pillow(Image.fromarray(RGB).convert("LAB"), "TIFF"),
        pillow(Image.fromarray(RGB), "TIFF", compression="jpeg", quality=100),
        tiff(RGB, compression="jpeg", compressionargs={"level": 100}, subsampling=(1, 1)),
        pillow(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=100),
        pillow(Image.fromarray(RGB), "JPEG", quality=100, subsampling=0, progressive=True),
    ],
)
def test_other_colour_spaces_become_rgb(write, tmp_path):
    write(tmp_path / "image")
    assert np.abs(read(tmp_path / "image") - RGB.astype(int)).mean() < 1.5


def test_heic_is_read_upright_with_its_time_and_depth():
    rows, columns = np.mgrid[:64, :96]
    expected = np.dstack([4 * rows, 2 * columns, rows + columns])
    pixels, time = decode(HEIC / "turned.heic", common_form([HEIC / "turned.heic"]))
    assert pixels.dtype == np.uint8 and np.abs(pixels - expected).mean() < 2
    assert time == np.datetime64("2024-05-17T09:30:00").astype(int)
    assert np.abs(read(HEIC / "ten-bit.heic") - expected * 1023 / 255).mean() < 8


@pytest.mark.parametrize(
    "scale",
    [
        lambda x: x / np.float32(255),
        lambda x: x.astype(np.int16) * 9 - 1000,
        lambda x: x.astype(np.uint16) + 29_000,
    ],
    ids=["fractions", "hounsfield", "centikelvin"],
)
def test_a_detector_is_the_same_from_files_and_from_arrays(scale, tmp_path):
    x = scenes(130, 0)[0][..., 0]
    reference, new, soft = map(scale, (x[:100], x[100:], shifts.apply(x[100:], "blur", "small")))
    from_arrays, from_files = quick(reference), quick(write_tiffs(tmp_path / "old", reference))
    files = write_tiffs(tmp_path / "new", new)
    found = {cd.score(batch) for cd in (from_arrays, from_files) for batch in (new, files)}
    assert len(found) == 1 and found.pop()[0] > 0.05
    assert p_of(from_files, write_tiffs(tmp_path / "soft", soft)) == p_of(from_arrays, soft) < 0.01


def test_files_reach_a_function_at_their_own_depth(tmp_path):
    kelvin = 290 + scenes(130, 0)[0][..., 0] / np.float32(20)
    kelvin[:, 0, 0], types = np.nan, set()

    def mend(x):
        types.add(x.dtype.name)
        return (np.nan_to_num(x, nan=290) - 290) / 13

    cd = quick(write_tiffs(tmp_path / "old", kelvin[:100]), preprocess_fn=mend)
    noisy = kelvin[100:] + np.random.default_rng(0).normal(0, 0.3, (30, 16, 16)).astype("f")
    assert p_of(cd, write_tiffs(tmp_path / "new", kelvin[100:])) == p_of(cd, kelvin[100:]) > 0.05
    assert p_of(cd, write_tiffs(tmp_path / "noisy", noisy)) < 1e-6 and types == {"float32"}

    cd = quick(write_folder(tmp_path / "bytes", scenes(60, 0)[0][..., 0]), preprocess_fn=mend)
    assert "uint8" in types


def test_pil_images_count_at_face_value(cd):
    x = digits("new")[0][:30]
    for dtype in (np.int32, np.uint16, np.float32):
        assert cd.score([Image.fromarray(image.astype(dtype)) for image in x]) == cd.score(x)


@pytest.mark.parametrize("function", [None, lambda x: (x - 0.5) / 0.25])
def test_bytes_against_fractions_are_refused_as_the_array_is(function, tmp_path):
    x = scenes(70, 0)[0][..., 0]
    cd = quick(x[:60] / 255, preprocess_fn=function)
    for batch in (x[60:], write_folder(tmp_path, x[60:])):
        with pytest.raises(ValueError, match="floats within 0-1.*Divide"):
            cd.predict(batch)


def test_mixed_depths_are_named(scene_cd, tmp_path):
    x = scenes(30, 0)[0]
    (write_folder(tmp_path, x) / "7.png").write_bytes(imagecodecs.png_encode(x[7] * np.uint16(257)))
    with pytest.raises(ValueError, match="one depth.*0.png.*7.png"):
        quick(tmp_path, 3)
    with pytest.warns(UserWarning, match="face value.*7.png"):
        scene_cd.predict(tmp_path)
    tifffile.imwrite(tmp_path / "7.png", x[7] / 255)
    with pytest.raises(ValueError, match="one depth.*0.png.*7.png"):
        quick(tmp_path, 3)


@pytest.mark.parametrize("make", [small_resnet, small_vit])
@pytest.mark.parametrize("size", [(16, 16), (45, 77), (300, 420)])
def test_deep_images_are_resized_as_the_processor_would_but_unrounded(make, size):
    x, processor = scenes(1, 0, *size)[0].clip(20, 230), make()[1]
    hub = HubProcessor(processor, 3)
    expected = processor(list(x), return_tensors="np")["pixel_values"].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(hub.normalised(hub.resized(x)), expected, atol=1e-5)
    assert np.abs(hub.resized(x / 255) * 255 - hub.resized(x)).mean() < 0.7
    np.testing.assert_allclose(hub.resized(x + 0.3) - hub.resized(x + 0.1), 0.2, atol=1e-3)


def test_a_named_model_gets_the_references_range_unrounded(tmp_path):
    model, processor = small_vit()
    for part in (model, processor):
        part.save_pretrained(tmp_path / "model")
    x = scenes(70, 0, 32, 32)[0][..., 0] + np.random.default_rng(0).random((70, 32, 32))
    x = (x * 12 - 1000).astype(np.int16)
    cd = ABNDrift(
        write_tiffs(tmp_path / "old", x[:60]), model=tmp_path / "model", epochs=1, verbose=0
    )
    low, high = float(x[:60].min()), float(x[:60].max())
    inputs = torch.tensor(2 * (x[60:] - low) / (high - low) - 1).float()[:, None].repeat(1, 3, 1, 1)
    found = cd.predict(write_tiffs(tmp_path / "new", x[60:]), return_probs=True)["data"][
        "probs_test"
    ]
    np.testing.assert_allclose(found, model.eval()(inputs).logits.softmax(1).detach(), atol=1e-6)


def test_a_folder_as_users_keep_it_reads_as_a_clean_one(scene_cd, tmp_path):
    x = scenes(9, 1)[0]
    x[[1, 4]] = x[[1, 4], ..., :1]
    x[3] = np.asarray(Image.fromarray(x[3]).quantize().convert("RGB"))
    pictures = [Image.fromarray(image) for image in x]
    pictures[0].convert("RGBA").save(tmp_path / "0.png")
    pictures[1].convert("L").save(tmp_path / "1.PNG")
    pictures[2].save(tmp_path / "2.tiff")
    pictures[3].quantize().save(tmp_path / "3.png")
    Image.fromarray(x[4, ..., 0].astype(np.uint16)).save(tmp_path / "4.jpg", "PNG")
    exif = Image.Exif()
    exif[0x0112] = 6
    pictures[5].rotate(90).save(tmp_path / "5.png", exif=exif)
    pictures[6].resize((32, 48), Image.NEAREST).save(tmp_path / "6.bmp")
    pictures[7].rotate(90).save(tmp_path / "7.tif", exif=exif)
    pictures[8].save(tmp_path / "10.JPG", quality=100, subsampling=0)
    for clutter in (".DS_Store", "Thumbs.db", "._0.png", "__MACOSX/1.png"):
        (tmp_path / clutter).parent.mkdir(exist_ok=True)
        (tmp_path / clutter).write_bytes(b"\0\1")
    ((_, pixels),) = scene_cd._core.encoder.batches(tmp_path, 64)
    np.testing.assert_allclose(pixels[:8], x[:8], atol=1e-3)
    np.testing.assert_allclose(pixels[8], x[8].astype(float), atol=4)


def test_the_frames_of_one_open_file(cd, tmp_path):
    x = digits("new")[0][:30]
    first, *rest = map(Image.fromarray, x)
    first.save(tmp_path / "scan.tif", save_all=True, append_images=rest)
    with Image.open(tmp_path / "scan.tif") as scan:
        assert cd.score(ImageSequence.Iterator(scan)) == cd.score(x)
        with pytest.raises(ValueError, match="one open file.*scan.tif"):
            cd.score([(frame, 0) for frame in ImageSequence.Iterator(scan)])
    with pytest.raises(ValueError, match="scan.tif has several pages"):
        cd.score(tmp_path / "scan.tif")


@pytest.mark.parametrize("ink, suffix", [(0, ".png"), (255, ".png"), (0, ".tif")])
def test_ink_on_a_transparent_ground_is_seen(ink, suffix, tmp_path):
    def inked(name, strokes):
        pixels = np.stack([np.full_like(strokes, ink)] * 3 + [strokes], axis=-1)
        return write_folder(tmp_path / name, pixels, suffix=suffix)

    x = digits("reference")[0][:130]
    cd = quick(inked("old", x[:100]), 3, 8)
    flat = (x[100:] if ink else 255 - x[100:])[..., None].repeat(3, 3)
    assert p_of(cd, inked("new", x[100:])) == p_of(cd, flat) > 0.05
    assert p_of(cd, inked("soft", shifts.apply(x[100:], "blur"))) < 1e-6


def test_a_reference_with_no_variation_is_refused():
    with pytest.raises(ValueError, match="some variation"):
        quick(np.zeros((50, 16, 16, 3), np.uint8) + np.uint8([200, 0, 0]), 3)


def saved_as(format, image=None, **options):
    buffer = io.BytesIO()
    (image or Image.fromarray(scenes(1, 1, 64, 64)[0][0])).save(buffer, format, **options)
    return buffer.getvalue()


def png_chunk(name, data, crc=None):
    return (
        struct.pack(">I4s", len(data), name)
        + data
        + struct.pack(">I", crc or zlib.crc32(name + data))
    )


def test_a_mistyped_exif_tag_leaves_the_picture_and_its_orientation(tmp_path):
    entries = [
        (0x0112, 3, 1, struct.pack("<I", 6)),
        (0x011A, 2, 4, b"abc\0"),
        (0x8769, 2, 4, b"abc\0"),
    ]
    exif = b"Exif\0\0II*\0\x08\0\0\0\x03\0" + b"".join(struct.pack("<HHI4s", *e) for e in entries)
    data = saved_as("JPEG", turned(6), quality=100, subsampling=0)
    (tmp_path / "a.jpg").write_bytes(
        data[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 6) + exif + bytes(4) + data[2:]
    )
    assert np.abs(read(tmp_path / "a.jpg") - RGB.astype(int)).mean() < 1


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@given(
    st.sampled_from(
        [b"Exif\0\0II*\0\x08\0\0\0", b"ICC_PROFILE\0", b"MPF\0", b"Photoshop 3.0\08BIM", b""]
    ),
    st.binary(max_size=60),
    st.sampled_from([(0xE1, b"eXIf"), (0xE2, b"iCCP"), (0xED, b"zTXt"), (0xFE, b"pHYs")]),
)
def test_no_metadata_stops_a_picture(tmp_path_factory, start, rest, names):
    path, junk = tmp_path_factory.getbasetemp() / "odd", start + rest
    jpeg, png = saved_as("JPEG"), saved_as("PNG")
    for clean, odd in [
        (
            jpeg,
            jpeg[:2] + bytes([255, names[0]]) + struct.pack(">H", len(junk) + 2) + junk + jpeg[2:],
        ),
        (png, png[:33] + png_chunk(names[1], junk, crc=1) + png[33:]),
    ]:
        path.write_bytes(odd)
        np.testing.assert_array_equal(read(path), Image.open(io.BytesIO(clean)))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "PPM", "BMP", "WEBP", "GIF", "HEIC"])
@pytest.mark.parametrize("share", [0, 0.002, 0.05, 0.6])
def test_a_truncated_file_is_named(cd, format, share, tmp_path):
    grey = Image.fromarray(scenes(1, 1, 64, 64)[0][0, ..., 0])
    data = (HEIC / "turned.heic").read_bytes() if format == "HEIC" else saved_as(format, grey)
    (tmp_path / "cut.png").write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match="could not read .*cut.png"):
        cd.predict(tmp_path)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_half_written_file_is_refused_and_a_padded_whole_one_is_read(
    format, tmp_path, monkeypatch
):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # As training scripts set it.
    # The thumbnail in the EXIF has an end of its own.
    data = saved_as(format, exif=b"Exif\0\0" + saved_as("JPEG", Image.new("L", (1, 1))))
    (tmp_path / "whole").write_bytes(data + bytes(500))
    assert read(tmp_path / "whole").shape == (64, 64, 3)
    (tmp_path / "half").write_bytes(data[:-600] + bytes(600))
    with pytest.raises(ValueError, match="half: it has no end"):
        read(tmp_path / "half")


@pytest.mark.parametrize("side", [12_500, 60_000])
def test_an_oversized_file_is_refused_by_its_header(scene_cd, tmp_path, side):
    data = saved_as("PNG", Image.new("L", (1, 1)))
    header = png_chunk(b"IHDR", struct.pack(">II", side, side) + data[24:29])
    (tmp_path / "huge.png").write_bytes(data[:8] + header + data[33:])
    with pytest.raises(ValueError, match="150,000,000 pixels.*huge.png"):
        scene_cd.predict(tmp_path)


def test_a_truncated_compressed_tiff_is_named(tmp_path):
    tifffile.imwrite(tmp_path / "cut.tif", scenes(1, 1, 64, 64)[0][0, ..., 0], compression="jpeg")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:-300])
    with pytest.raises(ValueError, match="cut.tif.*not written whole"):
        read(tmp_path / "cut.tif")


def test_a_colour_tiffs_extra_samples_are_left_out_for_a_colour_reference(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BANDS, photometric="rgb", extrasamples=[0, 0])
    np.testing.assert_array_equal(decode(tmp_path / "a.tif", Form(20, 24, 3))[0], DEEP)


def test_a_pngs_orientation_in_a_text(tmp_path):
    exif, texts = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112] = 6
    texts.add_text(
        "Raw profile type exif", f"\nexif\n{len(exif.tobytes())}\n{exif.tobytes().hex()}"
    )
    turned(6).save(tmp_path / "a.png", pnginfo=texts)
    np.testing.assert_array_equal(read(tmp_path / "a.png"), RGB)


@pytest.mark.full_causes
def test_other_errors_name_their_file(scene_cd, tmp_path):
    for name, x, cause in [
        ("bands.tif", BANDS, "3 channel.*bands.tif has 5"),
        ("nan.tif", RGB * np.float32("nan"), "nan.tif holds NaN"),
        ("complex.tif", GREY * 1j, "complex.tif.*not real"),
    ]:
        tifffile.imwrite(tmp_path / name, x)
        with pytest.raises(ValueError, match=cause):
            scene_cd.predict([tmp_path / name])
    with pytest.raises(ValueError, match="absent.png"):
        scene_cd.predict([tmp_path / "absent.png"])


def test_most_files_unread_is_an_error_but_sidecars_are_not(scene_cd, tmp_path):
    write_folder(tmp_path, scenes(3, 1)[0], suffix=".jpg")
    for i in range(7):
        shutil.copy(HEIC / "turned.heic", tmp_path / f"photo{i}.HEIC")
    for image in list(tmp_path.iterdir()):
        image.with_suffix(".txt").touch()
        image.with_name(f"{image.name}.json").touch()
    assert len(scene_cd.signals(tmp_path)) == 10
    for i in range(11):
        (tmp_path / f"scan{i}.dcm").touch()
    with pytest.raises(ValueError, match="10 of them and 11 file.*scan0.dcm"):
        scene_cd.predict(tmp_path)


@pytest.mark.full_causes
def test_large_grey_files_for_a_colour_model(tmp_path):
    x = scenes(80, 0, 144, 144)[0][..., 0]
    cd = ABNDrift(
        write_folder(tmp_path, x[:50]),
        model=torch_classifier(),
        preprocess_fn=lambda x: x[:, ::6, ::6].repeat(3, 3) / 255,
        epochs=1,
        verbose=0,
    )
    assert p_of(cd, x[50:]) > 0.05
    assert cd.explain(shifts.apply(x[50:], "blur")).cause_kind == "blur"
    assert cd.audit(x[50:], batch_sizes=[10], trials=5).power["medium blur"][10] == 1


def test_a_format_1_detector_keeps_its_scale_and_drops_alpha(tmp_path):
    folder = ROOT / "tests" / "fixtures" / "format-1"
    cd, x = load_detector(folder / "built-in"), np.load(folder / "batches.npz")["clean"]
    clear = np.concatenate([x, np.zeros_like(x[..., :1])], axis=3)
    assert cd.score(write_folder(tmp_path / "clear", clear)) == cd.score(x)
    assert cd.score(write_tiffs(tmp_path / "deep", x * np.uint16(257))) == cd.score(x)
    grey = write_folder(tmp_path / "grey", x[..., 0] * np.uint16(257))
    assert_same(cd.signals(grey), cd.signals(x[..., :1].repeat(3, 3)))
