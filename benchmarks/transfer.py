"""Compares a zoo policy's return under OpenGL and the ray caster, on equal seeds: python -m benchmarks.transfer"""

import json
import statistics
import subprocess
import sys

EPISODES = 20


def returns(*flags: str) -> list[float]:
    """Returns each episode's return from `pixelroll evaluate` with these flags."""
    command = [sys.executable, '-P', '-m', 'pixelroll.pipelines', 'evaluate', f'--num_episodes={EPISODES}', '--json']
    command += ['--env_name=pixels-dm-cartpole-swingup', '--policy=zoo:best', *flags]  # A policy that reads pixels.
    return json.loads(subprocess.check_output(command))['returns']


def main() -> None:
    print('| cartpole-swingup, distractors | OpenGL | ray caster | difference, with its standard error |')
    print('| --- | --- | --- | --- |')
    for distractor in ('none', 'easy'):
        theirs, ours = (returns(f'--distractor={distractor}', f'--renderer={name}') for name in ('gl', 'raycast'))
        base = statistics.fmean(theirs)
        gaps = [(one - other) / base for one, other in zip(ours, theirs, strict=True)]
        spread = statistics.stdev(gaps) / EPISODES**0.5
        difference = f'{statistics.fmean(gaps):+.1%} ± {spread:.1%}'
        print(f'| {distractor} | {base:.1f} | {statistics.fmean(ours):.1f} | {difference} |')


if __name__ == '__main__':
    main()
