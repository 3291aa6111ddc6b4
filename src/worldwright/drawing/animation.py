"""Frames as a GIF or in a window."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from worldwright.core.errors import ContractError, UsageError

MOST_FRAMES = 150
_MIN_MILLISECONDS = 20  # browsers slow down anything faster
_PALETTE_FRAMES = 8
_LARGEST_ENLARGED, _ENLARGED_SIDE = 16, 256


def as_frame(picture: object, owner: str) -> np.ndarray:
    """`picture` as uint8[height, width, 3], or an error naming the `render` that drew it."""
    frame = np.asarray(picture)
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
        got = f"{frame.dtype}{list(frame.shape)}" if frame.ndim else f"a {type(picture).__name__}"
        raise ContractError(
            f"{owner}.render gave {got}, but must give a uint8 array of shape (height, width, 3), "
            "such as Canvas.array() returns."
        )
    return frame


def as_rgb(picture: object) -> object:
    """Another library's picture as bytes without alpha, if it came as floats from 0 to 1 or with four channels.

    A picture of one pixel for each cell is enlarged.
    """
    frame = np.asarray(picture)
    if frame.ndim != 3 or frame.shape[2] not in (3, 4) or not frame.size:
        return picture
    if frame.dtype.kind == "f" and frame.min() >= 0 and frame.max() <= 1:
        frame = np.rint(255 * frame).astype(np.uint8)
    zoom = _ENLARGED_SIDE // side if (side := max(frame.shape[:2])) <= _LARGEST_ENLARGED else 1
    return frame[..., :3].repeat(zoom, 0).repeat(zoom, 1)


def save_gif(frames: Iterable[np.ndarray], file: str | Path | IO[bytes], fps: float) -> None:
    """Write a looping GIF that rests for a moment on its last frame."""
    pictures = list(frames)
    samples = pictures[:: len(pictures) // _PALETTE_FRAMES + 1] + pictures[-1:]
    # One palette for all frames is quicker, and nothing flickers.
    pixels = np.concatenate([sample.reshape(-1, 1, 3) for sample in samples]).transpose(1, 0, 2)
    palette = Image.fromarray(pixels).quantize(255, Image.Quantize.FASTOCTREE)
    images = [Image.fromarray(p).quantize(palette=palette, dither=Image.Dither.NONE) for p in pictures]
    milliseconds = max(int(round(1000 / fps, -1)), _MIN_MILLISECONDS)
    durations = [milliseconds] * (len(images) - 1) + [max(800, 2 * milliseconds)]
    images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0, optimize=False)


class Window:
    """A desktop window that shows one frame at a time. Escape closes it."""

    def __init__(self, title: str, fps: float) -> None:
        try:
            import tkinter

            self._root = tkinter.Tk()
        except Exception as error:  # ImportError, or Tk's own error for a missing display
            raise UsageError(
                f"A window cannot be opened ({error}). It needs a display and Python's tkinter; save a GIF instead."
            ) from None
        self._root.title(title)
        self._root.protocol("WM_DELETE_WINDOW", self.close)
        self._root.bind("<Escape>", lambda _: self.close())
        self._label = tkinter.Label(self._root, borderwidth=0)
        self._label.pack()
        self._period, self._due, self.is_open = 1 / fps, 0.0, True

    def show(self, frame: np.ndarray) -> None:
        """Show `frame` when its time comes."""
        from PIL import ImageTk

        if self.is_open:
            time.sleep(max(0.0, self._due - time.monotonic()))
            self._due = time.monotonic() + self._period
            self._photo = ImageTk.PhotoImage(Image.fromarray(frame), master=self._root)  # Tk keeps no reference
            self._label.configure(image=self._photo)
            self._root.update()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._root.destroy()
