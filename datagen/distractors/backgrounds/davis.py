"""Recognises the DAVIS 2017 video dataset (Pont-Tuset et al., 2017), and selects its training videos."""

import pathlib

from ...core.errors import require

_SIZES = ('480p', 'Full-Resolution')
# Used when DAVIS's own split lists are absent, as in a download of only the 480p folder.
_VALIDATION_VIDEOS = frozenset(
    'bike-packing blackswan bmx-trees breakdance camel car-roundabout car-shadow cows dance-twirl dog dogs-jump '  # noqa: SIM905
    'drift-chicane drift-straight goat gold-fish horsejump-high india judo kite-surf lab-coat libby loading '
    'mbike-trick motocross-jump paragliding-launch parkour pigs scooter-black shooting soapbox'.split()
)


def frames_folder(folder: pathlib.Path) -> pathlib.Path | None:
    """Returns DAVIS's folder of videos if `folder` is that folder or a DAVIS root, and otherwise None.

    From a root it picks `JPEGImages`, because the annotations beside it have the same layout and must not be used.
    """
    folder = folder.resolve()
    if folder.name in _SIZES:
        return folder
    for images in (folder / 'JPEGImages', folder):
        if images.name == 'JPEGImages' and images.is_dir():
            return next((images / size for size in _SIZES if (images / size).is_dir()), images)
    return None


def training_videos(frames: pathlib.Path, entries: list[pathlib.Path]) -> list[pathlib.Path]:
    """Returns the `entries` of the folder `frames` that belong to DAVIS's training split.

    Without DAVIS's list, a folder that has only validation videos is taken to be deliberate, and all are kept.
    """
    listing = frames.parent.parent / 'ImageSets' / '2017' / 'train.txt'
    if not listing.is_file():
        kept = [entry for entry in entries if entry.name not in _VALIDATION_VIDEOS]
        return kept if any(entry.is_dir() for entry in kept) else entries
    names = set(listing.read_text('utf-8-sig', errors='replace').split())
    absent = sorted(names - {entry.name for entry in entries})
    require(
        not absent,
        f'{frames} lacks {len(absent)} of the videos in {listing}, such as {", ".join(absent[:3])}; unpack it again.',
    )
    return [entry for entry in entries if entry.name in names]
