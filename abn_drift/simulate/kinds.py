"""The registry of fault kinds: for each, its name, wording, advice, simulations and public shift.

To add a kind, write its form in `forms`, and register it here. Fitting, `shifts`, `audit`, the
explanations and the report all read this registry. The functions that draw a strength are in `strengths`,
and those that describe a measured fault are in `wording`.

Each `Simulation` below gives its forms with their relative frequencies, and then the range of its
strength, in the units that those forms take. `base.Simulation` explains the other fields. The ranges
describe how faults come, and the weights of a kind add up to about 1, or 2 if it takes very different forms.
"""

from __future__ import annotations

from . import compression, forms, scenery, strengths, wording
from .base import Advice, Extent, FaultKind, Shift, Simulation
from .forms import Warp
from .strengths import between

KINDS: dict[str, FaultKind] = {}
CLEAN = "clean"  # The class of the classifier of causes for images with no change at all.

# The simulations that train a fault score train the classifier of causes too. They are all faint, so
# there they get this weight. Faint changes of exposure get even less, since daylight makes those too.
_FAINT = 0.4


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


BLUR = register(
    FaultKind(
        "blur",
        wording.blur,
        Advice("Check the camera's focus", "Look for dirt, condensation or vibration too."),
        shift=Shift("blur", forms.gaussian_blur, (0.5, 1, 2)),
        simulations=(
            Simulation(
                {forms.gaussian_blur: 1, forms.motion_blur: 1},
                between(0.45, 2),
                Extent.PIXELS,
                score="blur",
                weight=_FAINT,
            ),
            Simulation(
                {forms.gaussian_blur: 6, forms.motion_blur: 2, forms.unsharp_mask: 2},
                between(0.4, 5),
                Extent.PIXELS,
                weight=0.6,
            ),
            # With no fixed view to tell them apart, streaks resemble the smeared edges of a warp.
            Simulation(
                {forms.motion_blur: 1},
                between(0.4, 5),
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
        wording.noise,
        Advice("Check the lighting and the sensor", "Look at its gain, temperature and cabling."),
        shift=Shift("noise", forms.gaussian_noise, (1, 10, 100)),
        simulations=(
            Simulation(
                {forms.gaussian_noise: 1},
                between(2, 16),
                Extent.PIXELS,
                score="noise",
                weight=_FAINT / 2,
            ),
            Simulation(
                {forms.impulse_noise: 1},
                between(5, 40),
                Extent.PIXELS,
                score="impulses",
                weight=_FAINT / 2,
            ),
            Simulation(
                {forms.gaussian_noise: 3, forms.impulse_noise: 2},
                between(0.8, 110),
                Extent.PIXELS,
                weight=0.6,
            ),
        ),
    )
)


GEOMETRY = register(
    FaultKind(
        "geometry",
        wording.geometry,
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
                strengths.any_warp,
                Extent.REGION,
                score="geometry",
                weight=_FAINT,
            ),
            Simulation(
                {forms.affine_warp: 2, forms.whole_pixel_move: 1.5, forms.flip: 1.5},
                strengths.any_warp,
                weight=0.6,
            ),
        ),
    )
)


BRIGHTNESS = register(
    FaultKind(
        "brightness",
        wording.brightness,
        Advice(
            "Check the lighting and the exposure", "Look for a failed lamp or a changed setting."
        ),
        shift=Shift("brightness", forms.offset, (8, 32, 80)),
        simulations=(
            Simulation({forms.gain: 1}, between(1.15, 2), score="brighter", weight=_FAINT / 2),
            Simulation({forms.gain: 1}, between(0.4, 0.87), score="darker", weight=_FAINT / 4),
            Simulation({forms.offset: 1, forms.tone_curve: 1}, strengths.any_offset, variety=2),
            Simulation({forms.gain: 1}, strengths.any_exposure, weight=0.7, variety=2),
        ),
    )
)


def _lowered_contrast(calibration: str, weight: float) -> Simulation:
    """Return the simulation that trains the score for lowered contrast.

    Haze and lowered contrast can leave the very same pixels, so each reference has one name for both. On a
    camera's feed the glass is the likelier cause, and on separate images the processing.
    """
    return Simulation(
        {forms.contrast: 1, forms.veil: 1},
        between(0.45, 0.87),
        score="lowered contrast",
        weight=weight,
        calibration=calibration,
    )


CONTRAST = register(
    FaultKind(
        "contrast",
        wording.contrast,
        Advice(
            "Check the lens and the tone settings", "Look for haze, glare or a film on the glass."
        ),
        shift=Shift("contrast", forms.contrast, (0.85, 0.6, 0.3)),
        simulations=(
            Simulation(
                {forms.contrast: 1}, between(1.15, 2), score="harsh contrast", weight=_FAINT
            ),
            Simulation({forms.contrast: 1}, between(1.15, 2.7), weight=0.6, calibration="periods"),
            _lowered_contrast("independent", weight=0.8),
            Simulation(
                {forms.contrast: 1}, strengths.any_contrast, weight=0.8, calibration="independent"
            ),
        ),
    )
)

HAZE = register(
    FaultKind(
        "haze",
        wording.haze,
        Advice(
            "Clean the glass", "Look for condensation, a film of dirt, or light that falls on it."
        ),
        simulations=(
            _lowered_contrast("periods", weight=_FAINT),
            Simulation(
                {forms.bright_veil: 2, forms.veil: 1, forms.contrast: 1},
                between(0.3, 0.85),
                weight=0.6,
                calibration="periods",
            ),
            Simulation(
                {forms.misted_glass: 1}, between(0.25, 0.75), variety=2, calibration="periods"
            ),
            # On small images mist looks much like defocus, which is the likelier of the two.
            Simulation(
                {forms.bright_veil: 1, forms.misted_glass: 1},
                between(0.25, 0.75),
                weight=0.4,
                variety=0.4,
                calibration="independent",
            ),
        ),
    )
)


COLOUR = register(
    FaultKind(
        "colour",
        wording.colour,
        Advice("Check the white balance", "Look at the lamps and the order of the channels too."),
        shift=Shift("colour", forms.colour_cast, (0.04, 0.15, 0.4), min_channels=2),
        simulations=(
            Simulation(
                {forms.colour_cast: 3, forms.wrong_channels: 2},
                strengths.any_cast,
                variety=2,
                min_channels=2,
            ),
        ),
    )
)

COMPRESSION = register(
    FaultKind(
        "compression",
        wording.compression,
        Advice("Check the encoder", "Look at its quality or bit rate."),
        shift=Shift("jpeg", compression.jpeg, (60, 25, 8)),
        simulations=(
            # Both strengths are qualities, so a lower one is a heavier fault.
            Simulation({compression.jpeg: 1}, between(8, 62), Extent.BLOCKS, score="compression"),
            Simulation({compression.video_codec: 1}, between(18, 200), Extent.BLOCKS),
        ),
    )
)


def _smudges(calibration: str, weight: float, variety: float) -> Simulation:
    return Simulation(
        {forms.smudge: 1},
        between(0.12, 0.45),
        Extent.REGION,
        weight=weight,
        variety=variety,
        is_smooth=True,
        calibration=calibration,
    )


OBSTRUCTION = register(
    FaultKind(
        "local obstruction",
        wording.obstruction,
        Advice("Clean the lens", "Look for something on it, or in front of it."),
        shift=Shift("occlusion", forms.flat_patch, (0.1, 0.25, 0.5)),
        simulations=(
            Simulation(
                {forms.flat_patch: 3, forms.covered_edge: 2},
                between(0.1, 0.6),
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
        wording.unsure,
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
