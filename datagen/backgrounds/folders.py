"""Finds the clips in a folder of the user's."""

import itertools
import os
import pathlib
import re

from ..errors import require
from . import davis
from .media import FrameClip, VideoClip, is_animation

_IMAGES = {'.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.webp', '.tif', '.tiff', '.ppm', '.pgm', '.gif', '.avif'}
_VIDEOS = {'.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv'}
_LITTER = {'__MACOSX', '@eaDir'}  # Folders of look-alike files, left by archivers and file servers.


def find_clips(root: pathlib.Path) -> tuple[str, list[FrameClip | VideoClip]]:
    """Returns the kind of source and its clips, in natural order.

    A folder of pictures below the root is one clip, and so is a video file. Pictures in the root itself are still
    photographs, unless they are no more than the clips: then they are covers, and passed over like any other file.
    """
    require(root.exists(), f'background_dir {root} does not exist; check the path.')
    entries = _entries(root) if root.is_dir() else [root]
    davis_found = False

    def clips_in(folder: pathlib.Path, above: set[pathlib.Path]) -> list[FrameClip | VideoClip]:
        nonlocal davis_found
        if folder.resolve() in above:  # A link back up the tree.
            return []
        inside = _entries(folder)
        if frames := davis.frames_folder(folder):
            davis_found = True
            inside = davis.training_videos(frames, _entries(frames))
        pictures = _images(inside) if above else []
        below = (clips_in(entry, above | {folder.resolve()}) for entry in inside if entry.is_dir())
        return [*([FrameClip(pictures)] if pictures else []), *_videos(inside), *itertools.chain(*below)]

    moving = clips_in(root, set()) if root.is_dir() else _videos(entries)
    stills = [FrameClip([path]) for path in _images(entries)]
    require(
        moving or stills,
        f'background_dir {root} has no pictures or videos; give DAVIS, folders of frames, photographs or video files.',
    )
    if len(stills) > len(moving):
        return 'photographs', [*stills, *moving]
    return 'davis' if davis_found else 'videos', moving


def _entries(folder: pathlib.Path) -> list[pathlib.Path]:
    names = [name for name in os.listdir(folder) if not name.startswith('.') and name not in _LITTER]
    return [folder / name for name in sorted(names, key=_natural)]


def _natural(name: str) -> tuple[list[str | int], str]:
    """Puts frame2 before frame10."""
    parts = re.split(r'([0-9]+)', name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _images(entries: list[pathlib.Path]) -> list[pathlib.Path]:
    return [
        entry for entry in entries if entry.suffix.lower() in _IMAGES and not (entry.is_dir() or is_animation(entry))
    ]


def _videos(entries: list[pathlib.Path]) -> list[FrameClip | VideoClip]:
    return [
        VideoClip(each)
        for each in entries
        if not each.is_dir() and (each.suffix.lower() in _VIDEOS or is_animation(each))
    ]
