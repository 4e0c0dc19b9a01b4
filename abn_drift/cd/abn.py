"""`ABNDrift` and its two backends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .batch import BatchFace
from .face import fitted


class ABNDrift(BatchFace):
    """Tests whether a batch of images is drawn like a reference.

    With `model=`, `x_ref` must be images that the model never trained on. A model is surer of its
    training images, so beside them clean data looks drifted.

    On images drawn like the reference, the chance of an alarm is at most `p_val`. Give a camera's
    frames in their real order: the detector finds whether they come in periods, such as days or lots,
    and then compares each batch with the reference's own runs.

    Parameters
    ----------
    x_ref : images
        An array, memory map or tensor with channels first, last or absent; a folder; a list of
        paths or PIL images; a `DataLoader`, `tf.data.Dataset` or generator.
    backend : "tensorflow" or "pytorch", optional
        The default is the model's framework, else TensorFlow if it is installed, else PyTorch.
    p_val : float, default 0.05
        The largest chance of a false alarm on one batch.
    x_ref_preprocessed : bool, default False
        Whether `x_ref` has already been through a `preprocess_fn` that returns images.
    preprocess_fn : callable, optional
        Applied to batches; it must treat each image on its own. If it returns images, they feed the
        network. If it returns vectors, they are tested too, and the network reads the images.
    y_ref : array of shape (n,), optional
        Labels of any type. The default is the source's own, such as class subfolders. For
        "multilabel" and "regression", the true values, of shape (n, outputs).
    groups : array of shape (n,), optional
        Which images belong together, such as by day, lot or clip. They are the reference's periods;
        but many independent groups of under four images each count once, in the exact test.
    times : array of shape (n,), optional
        Each image's time: datetimes, ISO 8601 texts or seconds. It gives the order, and the days. The
        default is a date in the image's path, or its EXIF's.
    subfolders : "auto", "classes", "groups" or "ignore", default "auto"
        What a folder's first subfolders are, here and in later calls. "auto" takes them as classes
        unless they are named like dates, cameras or numbered runs; `assumption` says which it did.
    model : optional
        A trained ABN; a PyTorch, TorchScript, `torch.export` or Keras model; an ONNX file, session or
        `OnnxModel`; or the hub name or folder of a `transformers` or `timm` model. It is left as it is. By
        default an ABN is trained on a part of `x_ref`.
    task : str, optional
        "classification", "multilabel", "detection", "segmentation", "regression" or "embedding". The default
        is what the model's config or outputs show. One vector for each image is taken as class scores, unless
        its values or the labels contradict that; `assumption` then says so.
    output : str or int, optional
        The name or place of the output to watch, where the model has several.
    transform : callable, optional
        From one PIL image to the model's input, as torchvision's are. It is applied to files, PIL images and
        a camera's arrays; tensors as it leaves them are taken as they are.
    layer : str, optional
        The layer that gives the map. The default is the last of 4x4 or more, or the widest where the model
        gives boxes or masks.
    signals : "all", "paper" or a list of names, default "all"
        Which sets of per-image features to test; docs/method.md lists them. Results call a set a `family`.
    min_distance : float, default 0
        An alarm also needs this `distance`: for those who care only for drift that moves the model.
    update_x_ref : {"last": N} or {"reservoir_sampling": N}, optional
        How `predict` adds each batch to the reference. It never adds a fault.
    train_size : float, optional
        The part of `x_ref` that is fitted on and never tested against. The default is half when
        anything is trained, and 30% for a trained ABN; with `model=`, at most 2,000 images.
        With periods it is only the network's part, since all else is cross-fitted.
    epochs, learning_rate, optimizer : optional
        As in `train_abn`, for the ABN or a classifier's attention branch.
    batch_size : int, default 64
        The most images in a forward pass. It bounds memory, and leaves results alone.
    preprocess_batch_fn : callable, optional
        Turns each batch, after `preprocess_fn`, into the network's images.
    seed : int, default 0
    device : str, optional
        "cpu", "cuda" or "cuda:N" ("gpu" too). The default is a GPU where there is one.
    verbose : int, default 1
        0 turns off the progress bars and the reports of periods and held-out accuracy.
    input_shape : tuple, optional
        The shape of one image. Files are brought to it; arrays must have it.
    data_type : str, optional
        Copied to `meta`.
    **foreign
        Arguments of `KSDrift` or `SpotTheDiffDrift`. A value that says what this detector does anyway is
        taken; for any other, the error says what to write instead.

    References
    ----------
    Nitta, Shi, Hirakawa, Yamashita and Fujiyoshi, "Data Drift Detection with KS Test using
    Attention Map", ACPR 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.utils import shuffle
    >>> from abn_drift import ABNDrift
    >>> digits = load_digits()
    >>> x, y = shuffle(digits.images, digits.target, random_state=0)  # They come writer by writer.
    >>> cd = ABNDrift(x[:900], y_ref=y[:900], epochs=2, verbose=0)
    >>> cd.predict(x[900:930, ::-1])["data"]["is_drift"]
    1
    """

    def __init__(
        self,
        x_ref: Any,
        backend: str | None = None,
        p_val: float = 0.05,
        x_ref_preprocessed: bool = False,
        preprocess_fn: Callable[..., Any] | None = None,
        *,
        y_ref: Any = None,
        groups: Any = None,
        times: Any = None,
        subfolders: str = "auto",
        model: Any = None,
        task: str | None = None,
        output: str | int | None = None,
        transform: Callable[..., Any] | None = None,
        layer: str | None = None,
        signals: str | Sequence[str] = "all",
        min_distance: float = 0.0,
        update_x_ref: dict[str, int] | None = None,
        train_size: float | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        optimizer: Any = None,
        batch_size: int = 64,
        preprocess_batch_fn: Callable[..., Any] | None = None,
        seed: int = 0,
        device: Any = None,
        verbose: int = 1,
        input_shape: tuple[int, ...] | None = None,
        data_type: str | None = None,
        **foreign: Any,
    ) -> None:
        apart = "self", "x_ref", "backend", "foreign", "__class__", "apart"
        arguments = {k: v for k, v in locals().items() if k not in apart}
        super().__init__(fitted(x_ref, backend, {**arguments, **foreign}))
        # As in alibi-detect's own detectors. The two share one fit, and the same `meta`.
        if face := BACKENDS.get(self._core.encoder.network.backend):
            self._detector = face(self._core)
            self.meta = self._detector.meta


class _OnBackend(BatchFace):
    """Takes `ABNDrift`'s arguments, less `backend`."""

    def __init__(
        self,
        x_ref: Any,
        p_val: float = 0.05,
        x_ref_preprocessed: bool = False,
        preprocess_fn: Callable[..., Any] | None = None,
        **options: Any,
    ) -> None:
        options.update(
            p_val=p_val, x_ref_preprocessed=x_ref_preprocessed, preprocess_fn=preprocess_fn
        )
        super().__init__(fitted(x_ref, self._backend, options))


class ABNDriftTF(_OnBackend):
    """`ABNDrift` on TensorFlow."""

    _backend = "tensorflow"


class ABNDriftTorch(_OnBackend):
    """`ABNDrift` on PyTorch."""

    _backend = "pytorch"


BACKENDS = {cls._backend: cls for cls in (ABNDriftTF, ABNDriftTorch)}
