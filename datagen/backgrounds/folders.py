"""Finds the clips in a folder of the user's."""

import os
import pathlib
import re

from ..errors import require
from .media import FrameClip, VideoClip

_IMAGES = {'.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.webp', '.tif', '.tiff', '.ppm', '.pgm', '.gif', '.avif'}
_VIDEOS = {'.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv'}
_LITTER = {'__MACOSX', '@eaDir'}  # Folders of look-alike files, left by archivers and file servers.


def find_clips(root: pathlib.Path) -> tuple[str, list[FrameClip | VideoClip]]:
    """Returns the kind of source and its clips, in natural order.

    A folder of pictures below the root is one clip, and so is a video file. Pictures in the root itself are still
    photographs, unless they are no more than the clips: then they are covers, and passed over like any other file.
    """
    require(root.exists(), f'background_dir {root} does not exist; check the path.')
    davis = _davis_frames(root)
    folder = davis or root
    entries = _entries(folder) if folder.is_dir() else [folder]
    training = _davis_training_videos(folder)
    below = [entry for entry in entries if entry.is_dir() and (not training or entry.name in training)]
    moving = _clips_below(below, {folder.resolve()}) + _videos(entries)
    stills = [FrameClip([path]) for path in _images(entries)]
    require(
        moving or stills,
        f'background_dir {root} has no pictures or videos; give DAVIS, folders of frames, photographs or video files.',
    )
    if len(stills) > len(moving):
        return 'photographs', [*stills, *moving]
    return 'davis' if davis or training else 'videos', moving


def _davis_frames(root: pathlib.Path) -> pathlib.Path | None:
    """DAVIS also holds annotation masks in the same layout, which must not be taken for videos."""
    for folder in (root / 'DAVIS' / 'JPEGImages', root / 'JPEGImages', root):
        if folder.name == 'JPEGImages' and folder.is_dir():
            return next((folder / size for size in ('480p', 'Full-Resolution') if (folder / size).is_dir()), folder)
    return None


def _davis_training_videos(frames: pathlib.Path) -> set[str]:
    listing = frames.parent.parent / 'ImageSets' / '2017' / 'train.txt'
    if frames.parent.name != 'JPEGImages' or not listing.is_file():
        return set()
    return set(listing.read_text('utf-8-sig', errors='replace').split())


def _clips_below(folders: list[pathlib.Path], seen: set[pathlib.Path]) -> list[FrameClip | VideoClip]:
    clips: list[FrameClip | VideoClip] = []
    for folder in folders:
        if folder.resolve() in seen:  # A link back up the tree.
            continue
        entries = _entries(folder)
        pictures = _images(entries)
        clips += [FrameClip(pictures)] if pictures else []
        clips += _videos(entries)
        clips += _clips_below([entry for entry in entries if entry.is_dir()], seen | {folder.resolve()})
    return clips


def _entries(folder: pathlib.Path) -> list[pathlib.Path]:
    names = [name for name in os.listdir(folder) if not name.startswith('.') and name not in _LITTER]
    return [folder / name for name in sorted(names, key=_natural)]


def _natural(name: str) -> tuple[list[str | int], str]:
    """Puts frame2 before frame10."""
    parts = re.split(r'([0-9]+)', name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _images(entries: list[pathlib.Path]) -> list[pathlib.Path]:
    return [entry for entry in entries if entry.suffix.lower() in _IMAGES and not entry.is_dir()]


def _videos(entries: list[pathlib.Path]) -> list[FrameClip | VideoClip]:
    return [VideoClip(entry) for entry in entries if entry.suffix.lower() in _VIDEOS and not entry.is_dir()]
