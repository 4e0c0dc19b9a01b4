"""`ABNDrift`: the batch detector's public face."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..explain.audit import Audit, audit
from ..explain.explanation import Explanation
from ..networks import backends
from ..signals.table import Signals
from .base import BACKENDS, Result
from .front import Front


class ABNDrift(Front):
    """Tests whether a batch of images is drawn like a reference.

    With `model=`, `x_ref` must be images that the model never trained on. A model is surer of its
    training images, so beside them clean data looks drifted.

    On images drawn like the reference, the chance of an alarm is at most `p_val`.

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
        network. If it returns vectors, they are one more family and the network reads the images.
    y_ref : array of shape (n,), optional
        Labels of any type. The default is the source's own, such as class subfolders.
    groups : array of shape (n,), optional
        Which images belong together. No group straddles the split, and each counts once.
    model : optional
        A trained ABN, a PyTorch or Keras classifier, or a hub name or folder for `transformers`. It
        is left as it is. By default an ABN is trained on a part of `x_ref`.
    layer : str, optional
        The classifier's layer for the attention branch. The default is its last of 4x4 or more.
    signals : "all", "paper" or a list of family names, default "all"
    min_distance : float, default 0
        An alarm also needs this `distance`: for those who care only for drift that moves the model.
    update_x_ref : {"last": N} or {"reservoir_sampling": N}, optional
        How `predict` adds each batch to the reference.
    train_size : float, optional
        The part of `x_ref` that is fitted on and never tested against. The default is half when
        anything is trained, and 30% for a trained ABN; with `model=`, at most 2,000 images.
    epochs, learning_rate, optimizer : optional
        As in `train_abn`, for the ABN or the attention branch.
    batch_size : int, default 64
        Images in each forward pass. It bounds memory, and leaves results alone.
    preprocess_batch_fn : callable, optional
        Turns each batch, after `preprocess_fn`, into the network's images.
    seed : int, default 0
    device : str, optional
        "cpu", "cuda" or "cuda:N" ("gpu" too). The default is a GPU where there is one.
    verbose : int, default 1
        0 turns off the progress bars and the report of held-out accuracy.
    input_shape : tuple, optional
        The shape of one image. Files are brought to it; arrays must have it.
    data_type : str, optional
        Copied to `meta`.

    References
    ----------
    Nitta, Shi, Hirakawa, Yamashita and Fujiyoshi, "Data Drift Detection with KS Test using
    Attention Map", ACPR 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from abn_drift import ABNDrift
    >>> digits = load_digits()
    >>> cd = ABNDrift(digits.images[::2], y_ref=digits.target[::2], epochs=2, verbose=0)
    >>> cd.predict(digits.images[1:60:2, ::-1])["data"]["is_drift"]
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
        model: Any = None,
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
    ) -> None:
        arguments = {k: v for k, v in locals().items() if k not in ("self", "backend")}
        self._adopt(BACKENDS[backends.choose(backend, model)](**arguments))

    def predict(
        self,
        x: Any,
        return_p_val: bool = True,
        return_distance: bool = True,
        return_probs: bool = False,
        return_model: bool = False,
        *,
        groups: Any = None,
        return_tests: bool = False,
        return_attention: bool = False,
        return_instance_score: bool = False,
    ) -> Result:
        """Test a batch, then add it to the reference if `update_x_ref` says so.

        Parameters
        ----------
        x : images from any source, or their `signals`
        return_p_val, return_distance : bool, default True
        return_probs : bool, default False
            Adds `probs_ref` and `probs_test`, the model's class probabilities.
        return_model : bool, default False
            Adds `model`.
        groups : array of shape (n,), optional
            Which images belong together; each group counts once.
        return_tests : bool, default False
            Adds `<family>_distances` and `<family>_p_vals`: every class's, pixel's or feature's own
            KS test, unadjusted.
        return_attention : bool, default False
            Adds `attention_maps`, (n, height, width) within 0-1.
        return_instance_score : bool, default False
            Adds each image's `instance_score` (higher is stranger) and conformal `instance_p_val`.

        Returns
        -------
        dict
            `meta`, and `data` with `is_drift`; `p_val`, adjusted for every test, and `threshold`;
            `distance`, the largest KS distance among the model's class probabilities; `family`, the
            one that fired most strongly, or None; `families` and their adjusted `family_p_vals`;
            `n_images`, and `n_counted`, how many of them counted as separate evidence.
        """
        return self._detector.predict(**{k: v for k, v in locals().items() if k != "self"})

    def score(self, x: Any, groups: Any = None) -> tuple[float, float]:
        """Return the p-value and the distance, with no decision and no reference update."""
        return self._detector.score(x, groups)

    def explain(self, x: Any, groups: Any = None) -> Explanation:
        """Say what changed in a batch, where, in which images and at what cost.

        Straight after `predict(x)`, it uses the reference as it was before that call's update.
        """
        return self._detector.explain(x, groups)

    def audit(
        self,
        x: Any,
        *,
        batch_sizes: Sequence[int] = (10, 100, 1000),
        trials: int = 100,
        groups: Any = None,
    ) -> Audit:
        """Measure the false-alarm rate, and the power by shift and batch size, on held-out images.

        Parameters
        ----------
        x : images from any source
            Clean images that were not in `x_ref`. At most 2,000 are used.
        batch_sizes : sequence of int, default (10, 100, 1000)
            Sizes over half the number of images are left out.
        trials : int, default 100
            Batches for each false-alarm rate. Each rate of detection gets a fifth as many.
        groups : array of shape (n,), optional
        """
        return audit(
            self._detector.monitor, x, groups, batch_sizes, trials, self._detector.settings
        )

    def set_reference(self, x: Any, groups: Any = None) -> None:
        """Replace the reference with other images, or their `signals`, and keep all that is fitted.

        Labels that come with the images serve the accuracy estimate.
        """
        self._detector.set_reference(x, groups)

    def signals(self, x: Any) -> Signals:
        """Run the network once, and return the per-image signals that `predict` also takes."""
        return self._detector.signals(x)
