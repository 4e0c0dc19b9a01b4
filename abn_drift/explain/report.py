"""The explanation as one HTML page."""

from __future__ import annotations

import base64
import html
import io

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from .findings import Findings
from .plots import as_rgb, attention_colours, draw_maps

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)

_ADVICE = {
    "blur": "Check the focus, and look for dirt, condensation or vibration.",
    "noise": "Check the lighting, the sensor's gain and temperature, and the cabling.",
    "brightness": "Check the lighting and the exposure.",
    "contrast": "Look for haze, glare or a film on the lens, and check the camera's tone settings.",
    "colour": "Check the white balance, the lamps and the order of the channels.",
    "compression": "Check the encoder's quality or bit rate.",
    "geometry": "Check the camera's mount, its zoom, and any flip or crop in the pipeline.",
    "local obstruction": "Clean the lens, and look for something in front of it at the marked place.",
    "class mix": "The images look normal. Check whether the new mix of classes is expected.",
    "unfamiliar content": "Look at the images below. If they are the new normal, label some and retrain.",
    "frozen feed": "Check the camera and its connection.",
}


def render(explanation: Findings, images: bool) -> str:
    figure, buffer = Figure(figsize=(9, 3), layout="constrained"), io.BytesIO()
    draw_maps(figure, explanation.where)
    figure.savefig(buffer, format="png", dpi=130)
    worst = [
        (
            example,
            _picture(as_rgb(example.image)) if images and example.image is not None else None,
            images and _picture(attention),
        )
        for example, attention in zip(explanation.worst, attention_colours(explanation.worst))
    ]
    return _TEMPLATES.get_template("report.html").render(
        e=explanation,
        advice=_ADVICE.get(explanation.cause_kind or ""),
        maps=_address(buffer),
        worst=worst,
    )


def framed(explanation: Findings) -> str:
    """For a notebook: the frame keeps the page's styles to itself."""
    page = html.escape(render(explanation, True))
    return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:900px;border:0"></iframe>'


def _picture(rgb: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(np.rint(255 * rgb).astype(np.uint8)).save(buffer, "PNG")
    return _address(buffer)


def _address(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
