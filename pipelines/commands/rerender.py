"""usage: pixelroll rerender PATH --name=NAME [flags] [-- Beam's options]

Writes the same Control Suite episodes with other pixels, or with another task's rewards. What is not given stays as in
the source. The same command resumes it.
"""

from collections.abc import Sequence

from absl import flags as absl_flags

from ...datasets.storage import store as stores
from ..operations import rerendering
from . import options
from .generate import report

_VIEW = (
    'obs_type',
    'image_size',
    'camera_id',
    'distractor',
    'dynamic',
    'background_dir',
    'distractor_version',
    'renderer',
    'masks',
)


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    options.define_output_flags(define, 'Required.', like_source=True)
    define.string('task', None, "Another task of the source's domain, such as run, whose rewards and state to store.")
    define.boolean('keep_starts', 'With --task, accept episodes that start where that task would not start them.')
    define.string('obs_type', None, "pixels or state. Default: pixels, or with --task alone the source's.")
    define.integer('image_size', None, 'The side of a frame.')
    define.integer('camera_id', None, "Which of the model's cameras.")
    define.string('distractor', None, 'none, easy, medium or hard.')
    define.boolean('dynamic', 'Distractors change at every simulator step; --nodynamic holds them still.')
    define.string('background_dir', None, f'DAVIS, frames, photographs or videos; or {rerendering.BUILT_IN}.')
    define.integer('distractor_version', None, '2, or 1 for the distractors of a first-release dataset.')
    define.string('renderer', None, "raycast, or gl for MuJoCo's own OpenGL renderer.")
    define.boolean('masks', 'Also store per-pixel segmentation labels; --nomasks drops them.')
    options.define_share_flags(define)
    options.define_execution_flags(define)


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    execution, arguments = options.execution(flags, arguments)
    source = stores.find(options.one_path(arguments, 'rerender'))
    view = {name: flags[name].value for name in _VIEW if flags[name].present}
    output, share = options.output(flags, None, source.manifest), options.share(flags)
    report(*rerendering.rerender(source, flags.task, view, output, share, execution, bool(flags.keep_starts)), share)
