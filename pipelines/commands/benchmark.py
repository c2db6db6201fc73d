"""usage: pixelroll benchmark --datasets=A,B --algorithms=bc,cql --save_dir=DIR [flags] [-- Beam's options]

Trains each learner on each dataset with each seed, scores it by the protocol, and writes report.json, report.md and
report.html. The same command resumes it, and tries the runs that failed again.
"""

from collections.abc import Sequence

from absl import flags as absl_flags

from ...datagen.core.errors import PixelrollError, require
from ...datasets.card import markup
from ...policies.training import algorithms
from ...policies.training.data import TrainingData
from ..benchmarking import report, running
from . import options


def define_flags(flags: absl_flags.FlagValues) -> None:
    define = options.Definer(flags)
    define.strings('datasets', "Paths, or the catalogue's names, with commas between. Required.")
    define.strings('algorithms', f'Any of {", ".join(algorithms.offline_names())}, or your own as module:factory.')
    define.strings('policy', 'A trained policy, to be scored alone. May be repeated.')
    define.integer('seeds', 3, 'Runs of each learner on each dataset.')
    define.integer('num_updates', 10_000, 'Of each run.')
    define.string('save_dir', 'runs/benchmark', 'The folder of the runs and the report.')
    define.string('data_dir', 'data', "Where the catalogue's datasets are made.")
    define.string('preset', 'cpu', 'cpu, or paper for the published sizes, which want a GPU.')
    define.strings('set', 'Changes a number in every algorithm that reads it, as in --set=batch_size=256.')
    define.string('obs_type', None, "pixels or state. Default: each dataset's own.")
    define.integer('frame_stack', None, 'Frames that a learner sees at once. Default: 3, and 2 in Procgen.')
    define.string('background_dir', None, 'The backgrounds that the datasets were made with, if not the built-in ones.')
    define.integer('eval_episodes', None, "For each condition, in place of the protocol's. The report says so.")
    options.define_share_flags(define)
    options.define_execution_flags(define, stall_seconds=86_400, unit='run')


def run(flags: absl_flags.FlagValues, arguments: Sequence[str]) -> None:
    execution, arguments = options.execution(flags, arguments)
    options.no_arguments(arguments)
    require(flags.save_dir, 'save_dir is empty; give a folder.')
    datasets, learners = (
        [word.strip() for value in values for word in value.split(',') if word.strip()]
        for values in (flags.datasets, flags.algorithms)
    )
    request = running.Request(
        datasets, learners, flags.policy, flags.seeds, flags.num_updates, flags.eval_episodes, flags.preset,
        options.changes(flags), {name: flags[name].value for name in TrainingData.OPTIONS}, flags.data_dir,
        [name for name in ('num_updates', 'preset') if flags[name].present],
    )  # fmt: skip
    summary = running.benchmark(request, flags.save_dir, options.share(flags), execution)
    tables = (f'{title}\n{markup.plain_table(rows)}' for title, rows in report.tables(summary, each_run=False))
    print(markup.printable('\n\n'.join([*tables, '\n'.join(report.remarks(summary))])))
    print(f'The report is {flags.save_dir}/report.html, .md and .json.')
    if failed := sum(run['status'] == 'failed' for run in summary['runs']):
        raise PixelrollError(f'{failed} of {len(summary["runs"])} runs failed; the same command tries those again.')
