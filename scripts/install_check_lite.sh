#!/bin/sh
# Installs pixelroll-lite from the last commit with plain pip, beside PyTorch, and uses it outside the checkout.
# It does so for each of $PYTHONS, from a wheel, an sdist, a folder and a git URL. $TORCH chooses PyTorch's version.
set -eu
checkout=$PWD
pythons=${PYTHONS:-python3.11 python3.13}
for python in $pythons; do
  "$python" -c '' || { echo "$python does not run; name the interpreters in PYTHONS." >&2; exit 1; }
done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$checkout" clone
"$checkout/.venv/bin/python" -m build --outdir dist clone/packaging/lite >/dev/null # The wheel is built from the sdist.

for format in numpy tfrecord; do
  "$checkout/.venv/bin/pixelroll" generate --env_name=pixels-dm-cartpole-swingup --distractor=easy --image_size=32 \
    --action_repeat=40 --policy=random --num_episodes=4 --episodes_per_shard=2 --format=$format --name=$format
done

# Prints a digest of the episodes and of some batches, which must be the same in every installation.
cat >read.py <<'PYTHON'
import hashlib

from pixelroll import datasets

for format in ('numpy', 'tfrecord'):
    dataset = datasets.load(f'data/{format}')
    batches = [next(dataset.transitions(32, frame_stack=3)), next(dataset.sequences(4, 10))]
    arrays = [dataset.returns, *(episode.observation['pixels'] for episode in dataset)]
    arrays += [array for batch in batches for array in (batch['observation']['pixels'], batch['action'])]
    print(format, dataset.num_steps, hashlib.sha256(b''.join(array.tobytes() for array in arrays)).hexdigest())
PYTHON
"$checkout/.venv/bin/python" read.py >expected

cat >load.py <<'PYTHON'
import importlib.util
import platform

import numpy
import torch

from pixelroll import datasets

assert int(numpy.__version__.partition('.')[0]) >= 2
assert not any(map(importlib.util.find_spec, ('tensorflow', 'apache_beam')))
for format in ('numpy', 'tfrecord'):
    transitions = datasets.load(f'data/{format}').indexed_transitions()
    loader = torch.utils.data.DataLoader(transitions, batch_size=25, shuffle=True, num_workers=2)
    assert [batch['observation']['pixels'].shape for batch in loader] == [(25, 32, 32, 3)] * 4
print(f'Python {platform.python_version()}, numpy {numpy.__version__}, PyTorch {torch.__version__}: both formats load.')
PYTHON

# Passes if the command fails with one line that contains $1.
refuses() {
  text=$1
  shift
  if "$@" 2>message || [ "$(wc -l <message)" != 1 ] || ! grep -q "$text" message; then
    echo "Expected one line with '$text' from: $*" >&2
    cat message >&2
    exit 1
  fi
}

for python in $pythons; do
  "$python" -m venv venv
  pip="venv/bin/pip --quiet"
  $pip install --no-compile "${TORCH:-torch}"
  for source in dist/*.whl dist/*.tar.gz ./clone/packaging/lite "git+file://$checkout#subdirectory=packaging/lite"; do
    $pip uninstall --yes pixelroll-lite 2>/dev/null
    $pip install --no-compile "$source"
    venv/bin/pip check
    venv/bin/python read.py | diff expected -
  done
  venv/bin/python load.py
  venv/bin/pixelroll doctor
  refuses 'needs the full install' venv/bin/pixelroll generate --env_name=dm-cartpole-swingup

  if venv/bin/python -c 'import sys; sys.exit(sys.version_info >= (3, 13))'; then
    $pip install --no-compile './clone/packaging/lite[control]'
    venv/bin/pip check
    venv/bin/python clone/examples/clone_with_pytorch.py data/numpy --updates=20 --episodes=2
  fi
  rm -rf venv
done
echo 'Every light installation works.'
