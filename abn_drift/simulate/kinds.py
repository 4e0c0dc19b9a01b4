"""The registry of fault kinds: for each, its name, wording, advice, simulations and public shift.

To add a kind, write its form in `forms`, and register it here. Fitting, `shifts`, `audit`, the
explanations and the report all read this registry.

Each `Simulation` below gives its forms with their relative frequencies, and then the range of its
strength, in the units that those forms take. `base.Simulation` explains the other fields. The ranges
describe how faults come, and the weights of a kind add up to about 1, or 2 if it takes very different forms.
"""

from __future__ import annotations

import numpy as np

from . import compression, forms, scenery
from .base import Advice, Change, Extent, FaultKind, Shift, Simulation, StrengthSampler
from .forms import Warp
from .sampling import Rng, log_uniform

KINDS: dict[str, FaultKind] = {}
CLEAN = "clean"  # The class of the classifier of causes for images with no change at all.

# The simulations that train a fault score train the classifier of causes too. They are all faint, so
# there they get this weight. Faint changes of exposure get even less, since daylight makes those too.
_FAINT = 0.4
_WASHED_OUT = np.exp(-0.5)  # Colours with less of their saturation than this are called washed out.
_FAR = 1.5  # A layout that changed by so many standard deviations has moved "by a lot".
# An estimate of strength can overshoot, so a description quotes at most a possible value.
_MAX_CLEAR_SHARE, _MAX_QUALITY = 0.9, 95
_HUES = ["blue", "magenta", "red", "yellow", "green", "cyan"]


def register(kind: FaultKind) -> str:
    """Add a kind to `KINDS`, and return its name."""
    KINDS[kind.name] = kind
    return kind.name


def simulations_for(calibration: str, channels: int) -> dict[Simulation, str]:
    """Return the simulations that apply to a reference, each with the name of its kind."""
    return {
        simulation: kind.name
        for kind in KINDS.values()
        for simulation in kind.simulations
        if simulation.calibration in (None, calibration) and simulation.min_channels <= channels
    }


def _between(low: float, high: float) -> StrengthSampler:
    return lambda rng, channels: log_uniform(low, high, rng)


def _describe_blur(change: Change) -> str:
    if change.is_sharper:
        return "less of it, the images are sharper than the reference"
    return f"softer than the reference, as if smoothed over about {change.strength:.1f} pixels"


BLUR = register(
    FaultKind(
        "blur",
        _describe_blur,
        Advice("Check the camera's focus", "Look for dirt, condensation or vibration too."),
        shift=Shift("blur", forms.gaussian_blur, (0.5, 1, 2)),
        simulations=(
            Simulation(
                {forms.gaussian_blur: 1, forms.motion_blur: 1},
                _between(0.45, 2),
                Extent.PIXELS,
                score="blur",
                weight=_FAINT,
            ),
            Simulation(
                {forms.gaussian_blur: 6, forms.motion_blur: 2, forms.unsharp_mask: 2},
                _between(0.4, 5),
                Extent.PIXELS,
                weight=0.6,
            ),
            # With no fixed view to tell them apart, streaks resemble the smeared edges of a warp.
            Simulation(
                {forms.motion_blur: 1},
                _between(0.4, 5),
                Extent.PIXELS,
                weight=0.5,
                variety=0.6,
                calibration="independent",
            ),
        ),
    )
)

NOISE = register(
    FaultKind(
        "noise",
        lambda change: f"grainier than the reference, by about {change.strength:.0f} in 255 levels",
        Advice("Check the lighting and the sensor", "Look at its gain, temperature and cabling."),
        shift=Shift("noise", forms.gaussian_noise, (1, 10, 100)),
        simulations=(
            Simulation(
                {forms.gaussian_noise: 1},
                _between(2, 16),
                Extent.PIXELS,
                score="noise",
                weight=_FAINT / 2,
            ),
            Simulation(
                {forms.impulse_noise: 1},
                _between(5, 40),
                Extent.PIXELS,
                score="impulses",
                weight=_FAINT / 2,
            ),
            Simulation(
                {forms.gaussian_noise: 3, forms.impulse_noise: 2},
                _between(0.8, 110),
                Extent.PIXELS,
                weight=0.6,
            ),
        ),
    )
)


def _any_warp(rng: Rng, channels: int) -> Warp:
    """Draw the bounds of a warp that has some of a turn, a move and a zoom, and now and then flips."""
    turn, move, zoom = np.where(rng.random(3) < 0.7, log_uniform(0.05, 1, rng), 0)
    horizontal, vertical = rng.random(2) < 0.3
    shift = 0.03 + 0.35 * move  # It always moves a little, so that no example is clean.
    return Warp(
        rotation=90 * turn,
        shift=shift,
        zoom=0.4 * zoom,
        flip_horizontal=horizontal,
        flip_vertical=vertical,
    )


def _describe_geometry(change: Change) -> str:
    if change.move:
        return change.move
    if change.layout_change > _FAR:
        return "moved, turned, zoomed or mirrored, by a lot"
    return "moved, turned, zoomed or mirrored"


GEOMETRY = register(
    FaultKind(
        "geometry",
        _describe_geometry,
        Advice(
            "Check the camera's mount", "Look at its zoom, and any flip or crop in the pipeline."
        ),
        shift=Shift(
            "geometry",
            forms.affine_warp,
            (
                Warp(rotation=10, shift=0.05, shear=0.1, zoom=0.1),
                Warp(rotation=40, shift=0.2, shear=0.2, zoom=0.2, flip_horizontal=True),
                Warp(
                    rotation=90,
                    shift=0.4,
                    shear=0.3,
                    zoom=0.4,
                    flip_horizontal=True,
                    flip_vertical=True,
                ),
            ),
        ),
        simulations=(
            # The score leaves the native crops alone, or it would learn the blur of interpolation.
            Simulation(
                {forms.affine_warp: 1, forms.whole_pixel_move: 1},
                _any_warp,
                Extent.REGION,
                score="geometry",
                weight=_FAINT,
            ),
            Simulation(
                {forms.affine_warp: 2, forms.whole_pixel_move: 1.5, forms.flip: 1.5},
                _any_warp,
                weight=0.6,
            ),
        ),
    )
)


def _any_offset(rng: Rng, channels: int) -> float:
    return float(rng.choice([-1, 1])) * log_uniform(6, 100, rng)


def _any_exposure(rng: Rng, channels: int) -> float:
    return rng.uniform(0.1, 0.8) if rng.random() < 0.4 else log_uniform(1.2, 2.5, rng)


def _describe_brightness(change: Change) -> str:
    direction = "brighter" if change.brightness > 0 else "darker"
    return f"{direction} by about {abs(change.brightness):.0f} in 255 levels"


BRIGHTNESS = register(
    FaultKind(
        "brightness",
        _describe_brightness,
        Advice(
            "Check the lighting and the exposure", "Look for a failed lamp or a changed setting."
        ),
        shift=Shift("brightness", forms.offset, (8, 32, 80)),
        simulations=(
            Simulation({forms.gain: 1}, _between(1.15, 2), score="brighter", weight=_FAINT / 2),
            Simulation({forms.gain: 1}, _between(0.4, 0.87), score="darker", weight=_FAINT / 4),
            Simulation({forms.offset: 1, forms.tone_curve: 1}, _any_offset, variety=2),
            Simulation({forms.gain: 1}, _any_exposure, weight=0.7, variety=2),
        ),
    )
)


def _any_contrast(rng: Rng, channels: int) -> float:
    """Draw a factor that mostly lowers the contrast, and is more often near 1 than far from it."""
    if rng.random() < 0.7:
        return float(np.exp(-log_uniform(0.12, 4, rng)))
    return float(np.exp(log_uniform(0.1, 1, rng)))


def _describe_contrast(change: Change) -> str:
    direction = "higher" if change.contrast > 1 else "lower"
    return f"{direction}, about {change.contrast:.2f} times the reference's"


def _lowered_contrast(calibration: str, weight: float) -> Simulation:
    """Haze and lowered contrast can leave the very same pixels, so each reference has one name for both.

    On a camera's feed the glass is the likelier cause, and on separate images the processing.
    """
    return Simulation(
        {forms.contrast: 1, forms.veil: 1},
        _between(0.45, 0.87),
        score="lowered contrast",
        weight=weight,
        calibration=calibration,
    )


CONTRAST = register(
    FaultKind(
        "contrast",
        _describe_contrast,
        Advice(
            "Check the lens and the tone settings", "Look for haze, glare or a film on the glass."
        ),
        shift=Shift("contrast", forms.contrast, (0.85, 0.6, 0.3)),
        simulations=(
            Simulation(
                {forms.contrast: 1}, _between(1.15, 2), score="harsh contrast", weight=_FAINT
            ),
            Simulation({forms.contrast: 1}, _between(1.15, 2.7), weight=0.6, calibration="periods"),
            _lowered_contrast("independent", weight=0.8),
            Simulation({forms.contrast: 1}, _any_contrast, weight=0.8, calibration="independent"),
        ),
    )
)

HAZE = register(
    FaultKind(
        "haze",
        lambda change: (
            "a veil over the picture, as from fogged or dirty glass, that leaves about "
            f"{min(change.strength, _MAX_CLEAR_SHARE):.0%} of its contrast"
        ),
        Advice(
            "Clean the glass", "Look for condensation, a film of dirt, or light that falls on it."
        ),
        simulations=(
            _lowered_contrast("periods", weight=_FAINT),
            Simulation(
                {forms.bright_veil: 2, forms.veil: 1, forms.contrast: 1},
                _between(0.3, 0.85),
                weight=0.6,
                calibration="periods",
            ),
            Simulation(
                {forms.misted_glass: 1}, _between(0.25, 0.75), variety=2, calibration="periods"
            ),
            # On small images mist looks much like defocus, which is the likelier of the two.
            Simulation(
                {forms.bright_veil: 1, forms.misted_glass: 1},
                _between(0.25, 0.75),
                weight=0.4,
                variety=0.4,
                calibration="independent",
            ),
        ),
    )
)


def _any_cast(rng: Rng, channels: int) -> np.ndarray:
    gains = rng.standard_normal(channels, np.float32)
    gains -= gains.mean()
    return log_uniform(0.05, 0.5, rng) * gains / np.abs(gains).max()


def _describe_colour(change: Change) -> str:
    if change.saturation < _WASHED_OUT:
        return "washed out, with little or no saturation"
    hue = "some channels"
    if len(change.colour_cast) == 2:  # RGB has two colour planes.
        toward_blue, toward_red = change.colour_cast
        turns = np.arctan2(toward_red, toward_blue) / (2 * np.pi)
        hue = _HUES[round(turns * len(_HUES)) % len(_HUES)]
    return f"a cast toward {hue}, of about {np.linalg.norm(change.colour_cast):.0f} in 255 levels"


COLOUR = register(
    FaultKind(
        "colour",
        _describe_colour,
        Advice("Check the white balance", "Look at the lamps and the order of the channels too."),
        shift=Shift("colour", forms.colour_cast, (0.04, 0.15, 0.4), min_channels=2),
        simulations=(
            Simulation(
                {forms.colour_cast: 3, forms.wrong_channels: 2},
                _any_cast,
                variety=2,
                min_channels=2,
            ),
        ),
    )
)

COMPRESSION = register(
    FaultKind(
        "compression",
        lambda change: (
            "heavier than the reference's, like JPEG at a quality of about "
            f"{min(change.strength, _MAX_QUALITY):.0f}"
        ),
        Advice("Check the encoder", "Look at its quality or bit rate."),
        shift=Shift("jpeg", compression.jpeg, (60, 25, 8)),
        simulations=(
            # Both strengths are qualities, so a lower one is a heavier fault.
            Simulation({compression.jpeg: 1}, _between(8, 62), Extent.BLOCKS, score="compression"),
            Simulation({compression.video_codec: 1}, _between(18, 200), Extent.BLOCKS),
        ),
    )
)


def _smudges(calibration: str, weight: float, variety: float) -> Simulation:
    return Simulation(
        {forms.smudge: 1},
        _between(0.12, 0.45),
        Extent.REGION,
        weight=weight,
        variety=variety,
        is_smooth=True,
        calibration=calibration,
    )


OBSTRUCTION = register(
    FaultKind(
        "local obstruction",
        lambda change: (
            change.place
            or f"patches that hide about {min(change.strength, 1) ** 2:.0%} of the frame"
        ),
        Advice("Clean the lens", "Look for something on it, or in front of it."),
        shift=Shift("occlusion", forms.flat_patch, (0.1, 0.25, 0.5)),
        simulations=(
            Simulation(
                {forms.flat_patch: 3, forms.covered_edge: 2},
                _between(0.1, 0.6),
                Extent.REGION,
                variety=3,
                is_smooth=True,
            ),
            _smudges("independent", weight=1, variety=2),
            # On a camera, a smudge must be told from mist and shade, which come in patches too.
            _smudges("periods", weight=2, variety=9),
        ),
    )
)

# It is simulated by artefacts that no other kind names, so that a new one need not get the nearest name.
UNSURE = register(
    FaultKind(
        "unsure",
        lambda change: (
            "a fault of no known kind" if change.is_fault else "a change with no clear cause"
        ),
        Advice("Look at the images", "They differ from normal, with no clear sign of a fault."),
        simulations=(Simulation({forms.posterise: 1, forms.damaged_lines: 3}, variety=2),),
    )
)

RESOLUTION = register(
    FaultKind(
        "resolution",
        lambda change: f"the images have {change.sizes}",
        Advice(
            "Check the camera's resolution",
            "Look at the stream's profile, and any resizing on the way.",
        ),
    )
)

WRONG_VIEW = register(
    FaultKind(
        "wrong view",
        lambda change: "next to nothing of the usual view is in the picture",
        Advice(
            "Check what the camera is looking at",
            "It may have been turned, covered, carried off or swapped for another.",
        ),
    )
)

FROZEN_FEED = register(
    FaultKind(
        "frozen feed",
        lambda change: "the picture has stopped changing",
        Advice("Check the camera and its connection", "Restart it if the picture stands still."),
    )
)

UNFAMILIAR = register(
    FaultKind(
        "unfamiliar content",
        lambda change: (
            "the images show things that the reference does not, and no fault accounts for it"
        ),
        Advice(
            "Look at the images",
            "They are unlike the reference. If that is expected, label some and retrain.",
        ),
        is_fault=False,
        simulations=(
            Simulation(
                {scenery.negative: 1, scenery.overlaid: 1, scenery.random_pattern: 2},
                is_smooth=True,
            ),
        ),
    )
)

NEW_CONDITIONS = register(
    FaultKind(
        "new conditions",
        lambda change: "light, weather or a season that the reference does not show",
        Advice(
            "Accept the new conditions, if they are expected",
            "No sign of a fault was found. Check that the model copes with them.",
        ),
        is_fault=False,
        simulations=(
            Simulation(
                {scenery.new_conditions: 1}, variety=2, is_smooth=True, calibration="independent"
            ),
            # A camera meets them far more often than any fault. With less weight, a dark winter
            # passes for a fault of exposure.
            Simulation(
                {scenery.new_conditions: 1},
                weight=4,
                variety=7,
                is_smooth=True,
                calibration="periods",
            ),
        ),
    )
)

CLASS_MIX = register(
    FaultKind(
        "class mix",
        lambda change: change.class_shares,
        Advice("Check that the new mix is expected", "The images themselves look normal."),
        is_fault=False,
    )
)

SEEN_REFERENCE = register(
    FaultKind(
        "reference seen in training",
        lambda change: (
            "the model is surer of the reference than of these images, though their pixels are alike, "
            "so it was probably trained on the reference"
        ),
        Advice(
            "Fit again, on other images",
            "The reference must be images that the model never trained on.",
        ),
        is_fault=False,
    )
)

# The classes of the classifier of causes, and the other causes, that are no fault.
NO_FAULT = CLEAN, *(kind.name for kind in KINDS.values() if not kind.is_fault)
