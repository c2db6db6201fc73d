#!/bin/sh
# Installs the last commit with plain pip and no extras, from a wheel and from a git URL, and uses it outside the
# checkout. Then reads what it wrote in a venv that has only TensorFlow and TFDS.
set -eu
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$checkout" clone
"$checkout/.venv/bin/python" -m build --wheel --outdir dist clone >/dev/null
rm -rf clone

cat >read.py <<'PYTHON'
import sys
import tensorflow_datasets as tfds

for name in ('cartpole', 'starpilot'):
    whole, part = tfds.load(name, data_dir=sys.argv[1], split=['train', 'train[1:3]'])
    steps = sum(1 for episode in whole for step in episode['steps'])
    ids = sorted(int(episode['episode_id']) for episode in part)
    assert ids == [1, 2] and steps > 4, (ids, steps)
    print(f'{sys.prefix}: {name} has {steps} steps')
PYTHON

install() {
  venv=$1
  shift
  "$checkout/.venv/bin/python" -m venv "$venv"
  "$venv/bin/pip" install --quiet "$@"
}

use() {
  size="--num_episodes=4 --episodes_per_shard=2 --save_dir=$1-data"
  "$1/bin/pixelroll" generate --env_name=pixels-dm-cartpole-swingup --distractor=easy --name=cartpole $size
  "$1/bin/pixelroll" generate --env_name=procgen-starpilot-200-0 --name=starpilot $size
  "$1/bin/python" read.py "$1-data"
  rm -rf "$1"
}

export TF_CPP_MIN_LOG_LEVEL=3
install wheel dist/*.whl
use wheel
install git "git+file://$checkout"
use git
diff -r wheel-data git-data
install reader tensorflow tensorflow-datasets
reader/bin/python read.py wheel-data
echo 'Every installation works.'
