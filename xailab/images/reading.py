"""Turn whatever a user calls a picture into an RGB uint8 array."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from ..checks import check_count

Picture: TypeAlias = NDArray[np.uint8]
PictureLike: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]

MAX_PIXELS = 50_000_000
_QUARTER_TURNS = (5, 6, 7, 8)
_EXIF_ORIENTATION = 0x0112


def read_image(source: PictureLike, *, bits: int | None = None) -> Picture:
    """Read a picture as a viewer shows it: upright, RGB, 8 bits, transparency over white.

    Parameters
    ----------
    source : path, bytes, PIL image, array or tensor
        Numbers may be channel-first, and in 0..1 or 0..255.
    bits : int, optional
        How many of a 16-bit picture's bits the camera used. It is needed if the picture would
        otherwise be nearly black.

    Returns
    -------
    uint8 array of shape (height, width, 3)

    Examples
    --------
    >>> xl.read_image(np.ones((2, 3))).shape
    (2, 3, 3)
    """
    white = None if bits is None else 2 ** check_count("bits", bits, 8, 16) - 1
    if isinstance(source, Image.Image):
        return _from_pillow(source, white)
    if isinstance(source, (str, os.PathLike, bytes)):
        with _open(source) as opened:
            return _from_pillow(opened, white)
    numbers: Any = source
    if hasattr(numbers, "detach"):
        numbers = numbers.detach().cpu()
        numbers = numbers.float() if numbers.is_floating_point() else numbers
    return _from_array(np.asarray(numbers), white)


def image_shape(path: str | os.PathLike[str]) -> tuple[int, int]:
    """Height and width of the upright picture, from the file's header."""
    with _open(path) as opened:
        turned = Image.Image.getexif(opened).get(_EXIF_ORIENTATION) in _QUARTER_TURNS
        return opened.size if turned else opened.size[::-1]


def _open(source: str | os.PathLike[str] | bytes) -> Image.Image:
    name = "The data" if isinstance(source, bytes) else os.fspath(source)
    file = (
        io.BytesIO(source) if isinstance(source, bytes) else Path(source).expanduser().resolve(True)
    )
    try:
        return Image.open(file)
    # Ultralytics patches Pillow to try a further plugin, which is seldom installed.
    except (UnidentifiedImageError, ImportError):
        raise ValueError(f"{name} is not a picture in a known format, such as JPEG.") from None
    except Image.DecompressionBombError:
        raise ValueError(f"{name} is past the limit of {MAX_PIXELS:,} pixels.") from None


def _check_size(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise ValueError(
            f"The picture has {width} x {height} pixels; it must have between 1 and the limit "
            f"of {MAX_PIXELS:,}."
        )


def _from_pillow(image: Image.Image, white: int | None = None) -> Picture:
    _check_size(image.height, image.width)
    if any("RGB;16" in str(tile.args) for tile in getattr(image, "tile", ())):
        # Pillow would keep only each colour's high byte.
        file: Any = image.fp  # type: ignore[attr-defined]
        file.seek(0)
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        return _from_array(
            np.asarray(cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)), white
        )
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16") or image.mode == "I":
        return _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16), white)
    if image.mode == "F":
        return _from_array(np.asarray(image))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _from_array(array: NDArray[Any], white: int | None = None) -> Picture:
    channel_counts = (1, 3, 4)
    if array.ndim == 3 and array.shape[2] not in channel_counts and len(array) in channel_counts:
        array = array.transpose(1, 2, 0)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in channel_counts or array.dtype.kind not in "buif":
        raise ValueError(
            "A picture is a path, a PIL image, or numbers of shape (height, width) or "
            f"(height, width, 1, 3 or 4); got {array.dtype} of shape {array.shape}."
        )
    _check_size(*array.shape[:2])
    array = _to_eight_bits(array, white)
    if array.shape[2] == 4:
        return _from_pillow(Image.fromarray(array))
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array)


def _to_eight_bits(array: NDArray[Any], white: int | None) -> Picture:
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    is_float = array.dtype.kind == "f"
    if white is not None:
        if high > white:
            raise ValueError(f"Pixel values reach {high:g}, which takes more bits than were given.")
    elif array.dtype == np.uint16 and high > 255:
        if high < 2**14:
            raise ValueError(
                f"This 16-bit picture's values end at {high:g}, so it would be nearly black. Say "
                "how many bits the camera used, and pass the result: xl.read_image(path, bits=12)."
            )
        white = 65535
    # Resampling overshoots a little, so a picture in 0..1 may not stay inside it.
    elif (is_float or array.dtype == bool) and low >= -0.1 and high <= 1.1:
        white = 1
    elif low >= 0 and high <= 255 and (not is_float or high > 16):
        white = 255
    else:
        raise ValueError(
            f"Pixel values run from {low:g} to {high:g}, which is neither 0..1 nor 0..255. "
            "Pass the picture before any normalisation."
        )
    return np.rint(array * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
