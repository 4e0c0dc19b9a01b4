"""`ABNDrift`, the batch detector, and its two subclasses that each keep to one backend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pandas import DataFrame

from ..explain.audit import BATCH_SIZES, TRIALS, Audit, audit
from ..explain.breakdown import breakdown
from ..explain.explainer import explain_batch
from ..explain.explanation import Explanation
from ..reference.harm import level_of
from ..signals.families import ATTENTION_MAP, PERCEPTION
from ..signals.table import Signals
from . import results
from .arguments import without_foreign
from .base import BaseABNDrift, fit_detector
from .results import Result


class ABNDrift(BaseABNDrift):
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
    classes : list of str, optional
        The names of the model's classes or outputs, in its order. Labels are then those names, or indices.
        The default is the model's own names.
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
    update_x_ref : dict, optional
        With `{"last": N}` or `{"reservoir_sampling": N}`, `predict` adds each batch to the reference. It
        never adds one that alarms.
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
    keep_pictures : bool, default True
        With False, the detector and its saves hold no mean picture, no templates of a fixed view and no
        remembered patches. It then measures neither the view, nor a move, nor novelty.
    **foreign
        Arguments of `KSDrift`, `MMDDrift` or `SpotTheDiffDrift`. A value that says what this detector does
        anyway is accepted. For any other, the error says what to write instead.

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
        classes: Sequence[str] | None = None,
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
        keep_pictures: bool = True,
        **foreign: Any,
    ) -> None:
        core = fit_detector(
            x_ref,
            backend,
            p_val=p_val,
            x_ref_preprocessed=x_ref_preprocessed,
            preprocess_fn=preprocess_fn,
            y_ref=y_ref,
            groups=groups,
            times=times,
            subfolders=subfolders,
            model=model,
            classes=classes,
            task=task,
            output=output,
            transform=transform,
            layer=layer,
            signals=signals,
            min_distance=min_distance,
            update_x_ref=update_x_ref,
            train_size=train_size,
            epochs=epochs,
            learning_rate=learning_rate,
            optimizer=optimizer,
            batch_size=batch_size,
            preprocess_batch_fn=preprocess_batch_fn,
            seed=seed,
            device=device,
            verbose=verbose,
            input_shape=input_shape,
            data_type=data_type,
            keep_pictures=keep_pictures,
            **foreign,
        )
        super().__init__(core)
        # As in alibi-detect's own detectors, `meta` names the class of the backend.
        if backend_class := BACKENDS.get(self.meta["backend"]):
            self.meta["name"] = backend_class.__name__

    @property
    def p_val(self) -> float:
        """The largest chance of a false alarm on one batch. It can be set, with no new fit."""
        return self._core.settings.p_val

    @p_val.setter
    def p_val(self, value: float) -> None:
        self._core.settings = replace(self._core.settings, p_val=value)

    @property
    def min_distance(self) -> float:
        """The `distance` that an alarm also needs. It can be set."""
        return self._core.settings.min_distance

    @min_distance.setter
    def min_distance(self, value: float) -> None:
        self._core.settings = replace(self._core.settings, min_distance=value)

    def predict(
        self,
        x: Any,
        return_p_val: bool = True,
        return_distance: bool = True,
        return_probs: bool = False,
        return_model: bool = False,
        *,
        groups: Any = None,
        times: Any = None,
        return_tests: bool = False,
        return_attention: bool = False,
        return_instance_score: bool = False,
        **foreign: Any,
    ) -> Result:
        """Test a batch, then add it to the reference if `update_x_ref` says so.

        Parameters
        ----------
        x : images from any source, or their `signals`
        return_p_val, return_distance : bool, default True
            With False, `p_val` and `threshold`, or `distance`, are None.
        return_probs : bool, default False
            Adds `probs_ref` and `probs_test`, the model's class probabilities.
        return_model : bool, default False
            Adds `model`.
        groups : array of shape (n,), optional
            Which images belong together. Each group counts once, and any of its images can alarm.
        times : array of shape (n,), optional
            Each image's time, which puts the batch in order.
        return_tests : bool, default False
            Adds `<family>_distances` and `<family>_p_vals`, which hold the KS distance and the
            unadjusted p-value of each single class, pixel or feature. For independent images that is the
            exact KS test's. With periods it is that of a t-test of the mean against the reference's runs.
        return_attention : bool, default False
            Adds `attention_maps`, (n, height, width) within 0-1.
        return_instance_score : bool, default False
            Adds each image's `instance_score` (higher is stranger) and conformal `instance_p_val`.
            With periods, the p-value counts the reference by its effective size, and is approximate.
            After an alarm, the score is the one that shows its cause, and gives `explain` its `ranking`.

        Returns
        -------
        dict
            `meta`, and `data` with these keys:

            - `is_drift`: 1 for an alarm, and otherwise 0.
            - `status`: "normal", "changed", "fault" or "unknown".
            - `calibration`: "independent" or "periods".
            - `p_val`, `threshold`: the p-value, adjusted for every test, and the level that it must pass.
            - `distance`: the largest KS distance among the model's outputs.
            - `family`: the set of signals that fired most strongly, or None.
            - `families`, `family_p_vals`: every set of signals, and its adjusted p-value.
            - `n_images`, `n_counted`: the number of images, and that with each held scene or group counted
              once.
            - `harm_level`: "harmless", "harmful" or "unclear". Without reference labels it is "unclear".
        """
        if isinstance(return_p_val, str):
            raise TypeError(
                f"Expected return_p_val as the second argument, got {return_p_val!r}. Name KSDrift's "
                "arguments: predict(x, drift_type='batch', return_p_val=True)."
            )
        if unknown := without_foreign(foreign):
            raise TypeError(f"Expected the arguments of predict, got {sorted(unknown)}.")
        gives = self._core.encoder.network.gives
        if return_probs and PERCEPTION.needs not in gives:
            raise ValueError(
                "Expected a model with class scores, for return_probs. Use explain instead."
            )
        if return_attention and ATTENTION_MAP.needs not in gives:
            raise ValueError(
                "Expected a model with a feature map, for return_attention. Leave it out."
            )

        comparison = self._core.predict(self._core.observe(x, groups, times))
        data = results.of_batch(comparison.verdict, return_p_val, return_distance)
        data["harm_level"] = level_of(self._core.references.harm(comparison))
        if return_probs:
            data.update(results.probabilities(comparison))
        if return_model:
            data["model"] = self.model
        if return_tests:
            data.update(results.feature_tests(comparison))
        if return_attention:
            data.update(results.attention_maps(comparison))
        if return_instance_score:
            data.update(results.instance_scores(comparison))
        return self._result(data)

    def score(self, x: Any, groups: Any = None, times: Any = None) -> tuple[float, float]:
        """Return the p-value and the distance, with no decision and no reference update.

        Parameters
        ----------
        x : images from any source, or their `signals`
        groups, times : array of shape (n,), optional
            As for `predict`.

        Returns
        -------
        p_val, distance : float
            As in the result of `predict`.
        """
        verdict = self._core.test(self._core.observe(x, groups, times)).verdict
        return verdict.p_val, verdict.distance

    def explain(self, x: Any, groups: Any = None, times: Any = None) -> Explanation:
        """Say what changed in a batch, where, in which images and at what cost.

        Straight after `predict(x)`, it uses the reference as it was before that call's update.

        Parameters
        ----------
        x : images from any source, or their `signals`
            With signals, the explanation has no pictures of the batch.
        groups, times : array of shape (n,), optional
            As for `predict`.

        Returns
        -------
        Explanation
        """
        return explain_batch(self._core, x, groups, times)

    def breakdown(self, x: Any, by: Any, groups: Any = None, times: Any = None) -> DataFrame:
        """Test each site, device, lot or day of a batch on its own. The reference is not updated.

        The chance of a false alarm in any row is at most `p_val`.

        Parameters
        ----------
        x : images from any source, or their `signals`
        by : array of shape (n,), or "day"
            The row that each image belongs to.
        groups, times : array of shape (n,), optional
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            It is indexed by the sorted values of `by`. Its columns are `n_images`, `is_drift`, `status`,
            `p_val`, which is adjusted over the rows, `cause_kind`, `harm_level` and each of the readings.
        """
        return breakdown(self._core, self._core.observe(x, groups, times), by)

    def audit(
        self,
        x: Any,
        *,
        batch_sizes: Sequence[int] = BATCH_SIZES,
        trials: int = TRIALS,
        groups: Any = None,
        times: Any = None,
    ) -> Audit:
        """Measure the false-alarm rate, and the power by shift and batch size, on held-out images.

        Parameters
        ----------
        x : images from any source
            Clean images that were not in `x_ref`, in their real order. If they come in runs, those are
            replayed as they came. At most 2,000 are used for the power.
        batch_sizes : sequence of int, default (10, 100, 1000)
            Sizes over half the number of images are left out.
        trials : int, default 100
            Batches for each false-alarm rate. Each rate of detection gets a fifth as many.
        groups, times : array of shape (n,), optional
            As for `predict`.

        Returns
        -------
        Audit
        """
        return audit(self._core, x, groups, times, batch_sizes, trials)

    def set_reference(
        self, x: Any, groups: Any = None, times: Any = None, *, y_ref: Any = None
    ) -> None:
        """Replace the reference with other images, or their `signals`, and keep all that is fitted.

        Their periods are found afresh, and accepted conditions are forgotten.

        Parameters
        ----------
        x : images from any source, or their `signals`
        groups, times : array of shape (n,), optional
            As for `predict`.
        y_ref : array of shape (n,), optional
            A classifier's labels, for the accuracy estimate. The default is the source's own. Without any,
            the estimate rests on the old reference's.
        """
        signals, mean = self._signals_and_mean(x, groups, times)
        if y_ref is not None:
            signals = self._core.encoder.labelled(signals, y_ref)
        self._core.set_reference([signals], mean)

    def accept(self, x: Any, groups: Any = None, times: Any = None) -> None:
        """Accept a new condition, such as another season or lamp, as normal beside the present ones.

        Later batches are quiet in any of the conditions, and a fault in any is found.

        Parameters
        ----------
        x : images from any source, or their `signals`
            At least 30 independent images of the new condition, or 10 frames of a camera. Four periods or
            more are best. Any labels that come with them serve the condition's accuracy estimate, which
            otherwise rests on the reference's.
        groups, times : array of shape (n,), optional
            As for `predict`.
        """
        signals, mean = self._signals_and_mean(x, groups, times)
        self._core.accept(signals, mean)

    def signals(self, x: Any) -> Signals:
        """Run the network once, and return the per-image signals that `predict` also takes.

        Parameters
        ----------
        x : images from any source

        Returns
        -------
        Signals
        """
        return self._core.observe(x)

    def run(self, x: Any) -> tuple[Any, Signals]:
        """Return the model's own outputs and the `signals`, so that a service pays for one forward pass.

        Parameters
        ----------
        x : images from any source

        Returns
        -------
        outputs : ndarray, or dict of ndarray
            A row for each image, in a dictionary if the model has several outputs. Boxes are padded with
            zeros to the most in any image. The built-in network gives logits.
        signals : Signals
        """
        if isinstance(x, Signals):
            raise TypeError(
                "Expected images, got their signals, which hold no outputs. Pass the images."
            )
        settings = self._core.settings
        outputs, signals = self._core.encoder.observe_with_outputs(
            x, settings.batch_size, settings.verbose
        )
        if len(outputs) == 1:
            (only_output,) = outputs.values()
            return only_output, signals
        return outputs, signals


class _ABNDriftOnOneBackend(ABNDrift):
    """Takes `ABNDrift`'s arguments, less `backend`, which each subclass fixes."""

    def __init__(
        self,
        x_ref: Any,
        p_val: float = 0.05,
        x_ref_preprocessed: bool = False,
        preprocess_fn: Callable[..., Any] | None = None,
        **options: Any,
    ) -> None:
        if "backend" in options:
            raise TypeError(
                f"Expected no backend, since {type(self).__name__} runs on {self._backend}, got "
                f"{options['backend']!r}. Leave it out, or use ABNDrift."
            )
        super().__init__(x_ref, self._backend, p_val, x_ref_preprocessed, preprocess_fn, **options)


class ABNDriftTF(_ABNDriftOnOneBackend):
    """`ABNDrift` on TensorFlow."""

    _backend = "tensorflow"


class ABNDriftTorch(_ABNDriftOnOneBackend):
    """`ABNDrift` on PyTorch."""

    _backend = "pytorch"


BACKENDS = {cls._backend: cls for cls in (ABNDriftTF, ABNDriftTorch)}
