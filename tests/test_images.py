"""Every kind of source gives what the array gives."""

import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import tensorflow as tf
import torch
from PIL import Image
from scipy import ndimage
from support import digits, p_of, scenes, write_folder
from torch.utils.data import DataLoader, TensorDataset

from abn_drift import ABNDrift, shifts
from abn_drift.images.resize import resize
from abn_drift.images.sources import Source
from abn_drift.images.spool import Spool

X, Y = (part[:150] for part in digits("reference"))

SOURCES = {
    "torch": lambda x, y: torch.tensor(x),
    "tensorflow": lambda x, y: tf.constant(x),
    "list": lambda x, y: list(x),
    "pil": lambda x, y: [Image.fromarray(image) for image in x],
    "generator": lambda x, y: (image for image in x),
    "generator of batches": lambda x, y: (x[i : i + 40] for i in range(0, len(x), 40)),
    "labelled pil": lambda x, y: ((Image.fromarray(a), b) for a, b in zip(x, y)),
    "labelled loader": lambda x, y: DataLoader(
        TensorDataset(torch.tensor(x[:, None]), torch.tensor(y)), 7
    ),
    "labelled torch set": lambda x, y: TensorDataset(torch.tensor(x), torch.tensor(y)),
    "labelled tf.data": lambda x, y: tf.data.Dataset.from_tensor_slices(
        (x, tf.one_hot(y, 10))
    ).batch(8),
    "labelled dicts": lambda x, y: tf.data.Dataset.from_tensor_slices({"image": x, "label": y}),
}


@pytest.fixture(scope="module")
def from_array(abn):
    return ABNDrift(X, y_ref=Y, model=abn, verbose=0)


@pytest.mark.parametrize("kind", SOURCES)
def test_sources(abn, from_array, kind):
    cd = ABNDrift(
        SOURCES[kind](X, Y), model=abn, y_ref=None if "labelled" in kind else Y, verbose=0
    )
    x, y = (part[:45] for part in digits("new"))
    assert cd.accuracy == from_array.accuracy
    assert cd.score(SOURCES[kind](x, y)) == from_array.score(x)


def test_a_generator_that_reuses_its_buffer(cd):
    def camera():
        frame = np.empty((8, 8), np.uint8)
        for frame[:] in digits("new")[0][:30]:
            yield frame

    assert cd.score(camera()) == cd.score(digits("new")[0][:30])


def test_class_subfolders_give_labels_and_names(abn, tmp_path):
    cd = ABNDrift(
        write_folder(tmp_path, X, [f"{label}/day 1" for label in Y]), model=abn, verbose=0
    )
    assert cd.accuracy > 0.85
    assert cd.signals(tmp_path)["name"][0] == f"0/day 1/{np.flatnonzero(Y == 0)[0]}.png"


def test_a_folder_as_users_keep_it_reads_as_a_clean_one(scene_cd, tmp_path):
    x = scenes(9, 1)[0]
    x[[1, 4]] = x[[1, 4], ..., :1]
    x[3] = np.asarray(Image.fromarray(x[3]).quantize().convert("RGB"))
    pictures = [Image.fromarray(image) for image in x]
    pictures[0].convert("RGBA").save(tmp_path / "0.png")
    pictures[1].convert("L").save(tmp_path / "1.PNG")
    pictures[2].save(tmp_path / "2.tiff")
    pictures[3].quantize().save(tmp_path / "3.png")
    Image.fromarray(x[4, ..., 0].astype(np.uint16) * 257).save(tmp_path / "4.png")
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


def test_files_take_the_scale_of_a_float_reference(abn, tmp_path):
    cd = ABNDrift((X / 255).astype(np.float32), model=abn, verbose=0)
    x = digits("new")[0][:30]
    assert cd.score(write_folder(tmp_path, x)) == cd.score(x / 255)


def test_twelve_bit_files_match_a_reference_of_arrays_or_of_files(tmp_path):
    x = scenes(130, 0)[0][..., 0].astype(np.uint16) * 16
    new, soft = (
        write_folder(tmp_path / "new", x[100:]),
        write_folder(tmp_path / "soft", shifts.apply(x[100:], "blur", "small")),
    )
    for reference in (x[:100], write_folder(tmp_path / "reference", x[:100])):
        cd = ABNDrift(reference, "pytorch", epochs=1, verbose=0)
        assert p_of(cd, new) == p_of(cd, x[100:]) > 0.05 > p_of(cd, soft)


def test_a_truncated_file_is_named(scene_cd, tmp_path):
    write_folder(tmp_path, scenes(5, 1, 64, 64)[0], suffix=".jpg")
    (tmp_path / "3.jpg").write_bytes((tmp_path / "3.jpg").read_bytes()[:900])
    with pytest.raises(ValueError, match="3.jpg"):
        scene_cd.predict(tmp_path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 60_000])
def test_an_oversized_file_is_refused_by_its_header(scene_cd, tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    data = bytearray((tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(ValueError, match="150,000,000 pixels.*huge.png"):
        scene_cd.predict(tmp_path)


def test_ambiguous_files_and_folders_are_explained(scene_cd, tmp_path):
    with pytest.raises(FileNotFoundError):
        scene_cd.predict(tmp_path / "absent")
    (tmp_path / "photo.heic").touch()
    with pytest.raises(ValueError, match="photo.heic"):
        scene_cd.predict(tmp_path)
    page = Image.new("L", (16, 16))
    page.save(tmp_path / "scan.tif", save_all=True, append_images=[page])
    with pytest.raises(ValueError, match="several pages"):
        scene_cd.predict(tmp_path)
    np.savez(tmp_path / "two.npz", a=X, b=X)
    with pytest.raises(ValueError, match="under 'x'"):
        Source(tmp_path / "two.npz")


def test_slight_defocus_that_shrinking_would_erase():
    def photographs(seed, n, sigma=0.0):
        rng = np.random.default_rng(seed)
        for _ in range(n):
            coarse = rng.uniform(60, 190, (6, 8)).repeat(128, 0).repeat(128, 1)
            image = coarse + rng.uniform(5, 15) * rng.standard_normal(coarse.shape, np.float32)
            yield Image.fromarray(
                ndimage.gaussian_filter(image, sigma).clip(0, 255).astype(np.uint8)
            )

    cd = ABNDrift(photographs(0, 60), "pytorch", epochs=1, verbose=0)
    assert p_of(cd, photographs(1, 10)) > 0.05
    explanation = cd.explain(photographs(1, 10, sigma=0.5))
    assert explanation.families["detail"] < 0.05 < explanation.families["layout"]
    assert explanation.cause_kind == "blur"


def test_memory_follows_the_batch_size(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (600, 256, 256))
    x[:] = np.random.default_rng(0).integers(0, 256, x.shape, np.uint8)
    cd = ABNDrift(x[:30], "pytorch", epochs=1, batch_size=4, verbose=0)
    tracemalloc.start()
    cd.signals(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3


def test_the_spool_keeps_a_uniform_sample_in_order():
    with Spool(0, most=200) as spool:
        for part in np.arange(5000.0).reshape(50, 100):
            spool.add({"value": part[:, None]}, part.tolist())
        kept = spool.take(np.arange(200), "value")[:, 0]
        assert kept.tolist() == spool.notes == spool.arrived.tolist() == sorted(set(kept))
    assert 2200 < kept.mean() < 2800


def test_resize_averages_areas():
    x = np.arange(6, dtype=np.uint8).reshape(1, 2, 3, 1)
    np.testing.assert_allclose(resize(x, 1, 2).ravel(), [1.5 + 1 / 3, 3.5 - 1 / 3], rtol=1e-6)


@pytest.mark.parametrize("kind", shifts.KINDS)
def test_shifts_are_seeded_graded_and_keep_the_form(kind):
    x = scenes(40, 0)[0]
    changes = [np.abs(shifts.apply(x, kind, s).astype(int) - x).mean() for s in shifts.STRENGTHS]
    assert 0 < changes[0] < changes[1] < changes[2]
    half = shifts.apply(x, kind, share=0.5, seed=1)
    assert half.dtype == x.dtype
    assert np.flatnonzero((half != x).any((1, 2, 3))).tolist() == shifts.chosen(40, 0.5, 1).tolist()
    unit = shifts.apply(x.transpose(0, 3, 1, 2) / 255, kind, share=0.5, seed=1)
    np.testing.assert_allclose(255 * unit.transpose(0, 2, 3, 1), half, atol=0.51)


def test_imbalance_removes_part_of_one_class():
    y = np.arange(300) % 3
    assert [np.bincount(y[shifts.imbalance(y, s)]).tolist() for s in shifts.STRENGTHS] == [
        [90, 100, 100],
        [50, 100, 100],
        [0, 100, 100],
    ]


@pytest.mark.parametrize("shape", [(4, 16, 16), (2, 16, 16), (16, 16, 6)])
def test_a_list_of_many_band_images_is_not_cut_into_grey_ones(shape):
    ((images, _, _),) = Source(list(np.zeros((30, *shape)))).chunks(64)
    assert images.shape == (30, *shape)


def test_an_ambiguous_generator_is_refused():
    with pytest.raises(ValueError, match="input_shape"):
        list(Source(image for image in np.zeros((30, 4, 16, 16))).chunks(64))


def test_targets_that_are_not_classes_are_ignored(cd):
    x = torch.tensor(digits("new")[0][:40])
    for targets in (x // 128, torch.ones(40, 5)):
        pairs = TensorDataset(x, targets)
        assert cd.score(pairs) == cd.score(DataLoader(pairs, 16)) == cd.score(x)


def test_a_keras_iterator_is_read_once(cd):
    x, y = (part[:50] for part in digits("new"))
    flow = tf.keras.preprocessing.image.ImageDataGenerator().flow(
        x[..., None], y, 20, shuffle=False
    )
    assert cd.score(flow) == cd.score(x)


def test_files_reach_the_users_functions_as_arrays_would(abn, tmp_path):
    framed, new = (np.pad(x, ((0, 0), (2, 2), (2, 2))) for x in (X, digits("new")[0][:30]))
    framed[0] = 0
    folder = write_folder(tmp_path, new)

    def crop(x):
        return x[:, 2:10, 2:10]

    for cd in (
        ABNDrift(X, model=abn, preprocess_fn=crop, x_ref_preprocessed=True, verbose=0),
        ABNDrift(framed.astype("f"), model=abn, preprocess_fn=crop, batch_size=1, verbose=0),
        ABNDrift(framed, model=abn, preprocess_batch_fn=crop, verbose=0),
    ):
        assert cd.score(folder) == cd.score(new)
