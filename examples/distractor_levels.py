"""Renders the README's picture: six tasks at each level of distractors."""

import sys

import numpy as np
from PIL import Image, ImageDraw

from pixelroll import datagen

TASKS = ('cartpole-swingup', 'ball_in_cup-catch', 'finger-spin', 'reacher-easy', 'walker-walk', 'cheetah-run')
LEVELS = ('none', 'easy', 'medium', 'hard')
SIDE = 112  # Of a frame, in pixels.
GAP = 4
LABEL = 56  # The width of the column of labels.


def main(path: str) -> None:
    """Saves the picture, with a row for each level and a column for each task."""
    picture = Image.new('RGB', (LABEL + len(TASKS) * (SIDE + GAP), len(LEVELS) * (SIDE + GAP) + GAP), 'white')
    for row, column in np.ndindex(len(LEVELS), len(TASKS)):
        with datagen.make_env(f'pixels-dm-{TASKS[column]}', distractor=LEVELS[row], image_size=SIDE) as env:
            frame = env.reset(column).observation['pixels'][..., -3:]
        top = GAP + row * (SIDE + GAP)
        picture.paste(Image.fromarray(frame), (LABEL + column * (SIDE + GAP), top))
        ImageDraw.Draw(picture).text((GAP, top + SIDE // 2), LEVELS[row], 'black', anchor='lm', font_size=13)
    picture.save(path, optimize=True)


if __name__ == '__main__':
    main(sys.argv[1] if len(sys.argv) > 1 else 'docs/distractor_levels.png')
