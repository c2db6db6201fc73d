"""`pipelines.rerender`: writes a dataset's episodes again, with other pixels or another task's rewards."""

from ...datasets.storage import store as stores
from ..operations import rerendering
from . import rebuilding
from .dataset_result import DatasetResult
from .function import public
from .generate import GenerateOptions
from .kinds import BOOLEAN, TEXT
from .options import Option, Options
from .shared import (
    CodeOptions,
    DatasetOptions,
    EnvOptions,
    ExecutionOptions,
    OutputOptions,
    PartitionOptions,
    RecipeOptions,
)

_AS_SOURCE = "the source's"


class _Frames(Options):
    TITLE = 'Frames'

    obs_type = EnvOptions.obs_type.with_default("pixels, or the source's if only `task` is given")
    image_size = EnvOptions.image_size.with_default(_AS_SOURCE)
    camera_id = EnvOptions.camera_id.with_default(_AS_SOURCE)
    distractor = EnvOptions.distractor.with_default(_AS_SOURCE)
    test_distractor = GenerateOptions.test_distractor.with_default("the source's if it has one, or else `distractor`")
    dynamic = EnvOptions.dynamic.with_default(_AS_SOURCE)
    background_dir = EnvOptions.background_dir.with_default(
        f'the built-in clips. If the source has others, give a folder, or {rerendering.BUILT_IN} for those clips'
    )
    distractor_version = EnvOptions.distractor_version.with_default(_AS_SOURCE)
    renderer = EnvOptions.renderer.with_default(_AS_SOURCE)
    masks = GenerateOptions.masks.with_default(_AS_SOURCE)
    extra_cameras = GenerateOptions.extra_cameras.with_default(f"{_AS_SOURCE}. An empty value removes the source's")
    depth = GenerateOptions.depth.with_default(_AS_SOURCE)


class _Task(Options):
    task = Option(TEXT, None, "Another task of the source's domain, such as run, whose rewards and state to store.")
    keep_starts = Option(BOOLEAN, False, 'With `task`, accept episodes that start where that task would not start.')
    env_name = CodeOptions.env_name


class RerenderOptions(DatasetOptions, _Task, RecipeOptions, _Frames, OutputOptions, ExecutionOptions, PartitionOptions):
    """The arguments of `rerender`."""

    format = OutputOptions.format.with_default(_AS_SOURCE)  # pyright: ignore[reportAssignmentType]
    compression = OutputOptions.compression.with_default(_AS_SOURCE)
    n_step_returns = OutputOptions.n_step_returns.with_default(_AS_SOURCE)  # pyright: ignore[reportAssignmentType]
    discount = OutputOptions.discount.with_default(_AS_SOURCE)  # pyright: ignore[reportAssignmentType]


@public
def rerender(options: RerenderOptions) -> DatasetResult:
    """Writes a new dataset of the same episodes, with other pixels or with another task's rewards.

    It needs stored simulator states, which the Control Suite has and Procgen lacks. What is not given stays as in the
    source. Running it again resumes an interrupted dataset.

    Returns:
        The new dataset's `path` and counts.
    """
    execution = options.execution()
    source = stores.find(options.path)
    output = options.output(source=source.manifest)
    view = options.pick(_Frames.declared())
    written = rerendering.rerender(
        source, options.task, view, output, options.partition(), execution, options.keep_starts,
        check=rebuilding.checker(options), env_name=options.env_name,
    )  # fmt: skip
    return DatasetResult.of(*written)
