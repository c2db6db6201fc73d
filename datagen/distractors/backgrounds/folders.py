"""Finds the clips in a user's background folder."""

import itertools
import pathlib

from ...core import file_order
from ...core.errors import require
from . import davis
from .media import FrameClip, VideoClip, is_animation

_IMAGES = {'.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.webp', '.tif', '.tiff', '.ppm', '.pgm', '.gif', '.avif'}
_VIDEOS = {'.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv'}


def find_clips(
    root: pathlib.Path, split: str | None = None, ignore_tags: bool = False
) -> tuple[str, list[FrameClip | VideoClip]]:
    """Finds the clips of one split in a folder.

    DAVIS's test split is its videos that are not for training. Any other folder's test split is its last quarter, which
    the train split then leaves out.

    Args:
        root: a folder, or a single picture or video file.
        split: 'train', 'test', or None for a dataset that has no test split.
        ignore_tags: disregard each video's rotation and colour standard, as `distractor_version` 1 does.

    Returns:
        The kind of source ('davis', 'videos' or 'photographs'), and the clips in natural order.
    """
    source, clips, davis_held_out = _search(root)
    clips = [VideoClip(clip.path, ignore_tags) if isinstance(clip, VideoClip) else clip for clip in clips]
    if split is None:
        return source, clips
    held_out: list[FrameClip | VideoClip] = []
    held_out += _clips_of(davis_held_out)
    if not held_out:
        require(len(clips) > 1, f'`background_dir` {root} has one clip, so none can be held out for testing; add more.')
        cut = len(clips) * 3 // 4
        clips, held_out = clips[:cut], clips[cut:]
    return source, held_out if split == 'test' else clips


def has_spare_clips(root: pathlib.Path) -> bool:
    """Returns whether the folder has clips that are held out even without a test split, as DAVIS does."""
    return bool(_clips_of(_search(root)[2]))


def _clips_of(folders: list[pathlib.Path]) -> list[FrameClip]:
    """Returns one clip for each folder that contains pictures."""
    return [FrameClip(pictures) for folder in folders if (pictures := _images(file_order.entries(folder)))]


def _search(root: pathlib.Path) -> tuple[str, list[FrameClip | VideoClip], list[pathlib.Path]]:
    """Returns the kind of source, its clips, and the folders of any DAVIS videos that are not for training.

    A video file is one clip, and so is each folder of pictures below the root. Pictures in the root itself are still
    photographs if they outnumber those clips. Otherwise they are taken for cover images, and ignored.
    """
    require(root.exists(), f'`background_dir` {root} does not exist; check the path.')
    entries = file_order.entries(root) if root.is_dir() else [root]
    davis_found = False
    davis_held_out = []

    def clips_in(folder: pathlib.Path, ancestors: set[pathlib.Path]) -> list[FrameClip | VideoClip]:
        nonlocal davis_found
        if folder.resolve() in ancestors:  # A link back up the tree.
            return []
        inside = file_order.entries(folder)
        if frames := davis.frames_folder(folder):
            davis_found = True
            inside = davis.training_videos(frames, file_order.entries(frames))
            davis_held_out.extend(
                entry for entry in file_order.entries(frames) if entry.is_dir() and entry not in inside
            )
        pictures = _images(inside) if ancestors else []
        below = (clips_in(entry, ancestors | {folder.resolve()}) for entry in inside if entry.is_dir())
        return [*([FrameClip(pictures)] if pictures else []), *_videos(inside), *itertools.chain(*below)]

    moving = clips_in(root, set()) if root.is_dir() else _videos(entries)
    stills = [FrameClip([path]) for path in _images(entries)]
    require(
        moving or stills,
        f'`background_dir` {root} has no pictures or videos; give DAVIS, folders of frames, photographs or videos.',
    )
    if len(stills) > len(moving):
        return 'photographs', [*stills, *moving], davis_held_out
    return 'davis' if davis_found else 'videos', moving, davis_held_out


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
