"""Renders the contact sheet of docs/distractors.md: two episodes of two tasks under every built-in distractor."""

import itertools
import sys

from PIL import Image, ImageDraw

from pixelroll import datagen

MODES = (
    ('none', 'easy', 'medium', 'hard', 'camera=0.3', 'color=0.3', 'background'),
    ('fixed_easy', 'fixed_medium', 'fixed_hard', 'color_easy', 'color_hard', 'video_easy', 'video_hard'),
)
TASKS = ('walker-walk', 'cartpole-swingup')
SEEDS = (0, 4)
SIDE = 84  # Of a frame, in pixels.
CELL = SIDE + 3
LABEL = 92  # The width of a column of labels.


def main(path: str) -> None:
    """Saves the picture. It has two blocks side by side, each with a row for each mode."""
    block = LABEL + len(TASKS) * len(SEEDS) * CELL
    picture = Image.new('RGB', (len(MODES) * block, len(MODES[0]) * CELL), 'white')
    for left, modes in zip(itertools.count(0, block), MODES, strict=False):
        for top, mode in zip(itertools.count(0, CELL), modes, strict=False):
            ImageDraw.Draw(picture).text((left + LABEL - 6, top + SIDE // 2), mode, 'black', anchor='rm', font_size=13)
            for column, frame in enumerate(first_frames(mode)):
                picture.paste(frame, (left + LABEL + column * CELL, top))
    picture.save(path, quality=85, subsampling=0)


def first_frames(mode: str) -> list[Image.Image]:
    """Returns the first frame of each task's episodes under one distractor."""
    frames = []
    for task in TASKS:
        with datagen.make_env(f'pixels-dm-{task}', distractor=mode, image_size=SIDE, frame_stack=1) as env:
            frames += [Image.fromarray(env.reset(seed).observation['pixels']) for seed in SEEDS]
    return frames


if __name__ == '__main__':
    main(sys.argv[1] if len(sys.argv) > 1 else 'docs/distractor_modes.jpg')
