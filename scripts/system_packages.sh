#!/bin/sh
# Installs the missing system packages through apt, or names them where there is no apt. With `test`, those of the tests too.
set -eu
PATH=$PATH:/sbin:/usr/sbin
find_python="$(dirname "$0")/find_python.sh"
missing=''

needs() { ldconfig -p 2>/dev/null | grep -qF "$1" || missing="$missing $2"; }
needs libGL.so.1 libgl1                             # Procgen
needs libglib-2.0.so.0 libglib2.0-0                 # Procgen
needs libEGL.so.1 libegl1                           # --renderer=gl, and the tests that compare with it
needs libEGL_mesa.so.0 'libegl-mesa0 libgl1-mesa-dri'
needs libOpenGL.so.0 libopengl0
if [ "${1:-}" = test ]; then                        # The tests compile a network guard
  { command -v cc >/dev/null && [ -e /usr/include/netdb.h ]; } || missing="$missing gcc libc6-dev"
fi

if python=$(sh "$find_python"); then
  "$python" -c 'import ensurepip' 2>/dev/null ||
    missing="$missing $("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
elif [ ! -x .venv/bin/pip ]; then
  missing="$missing PYTHON"
fi
[ -n "$missing" ] || exit 0

no_python="pixelroll needs Python 3.11 or 3.12. Install one, as with \`uv python install 3.11\`, and run make PYTHON=<its path>."
if ! command -v apt-get >/dev/null; then
  case $missing in *PYTHON) echo "$no_python" >&2 ;; esac
  missing=${missing% PYTHON}
  [ -z "$missing" ] || echo "Install your system's equivalents of these Debian packages, and run make again:$missing" >&2
  exit 1
fi

[ "$(id -u)" = 0 ] && sudo='' || sudo=sudo
$sudo apt-get update -qq
case $missing in *PYTHON)
  venv=$(apt-cache pkgnames python3.1 | grep -xE 'python3\.1[12]-venv' | sort | head -n 1)
  [ -n "$venv" ] || { echo "$no_python" >&2; exit 1; }
  missing="${missing% PYTHON} $venv" ;;
esac
echo "Installing$missing"
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ca-certificates $missing
