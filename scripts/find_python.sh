#!/bin/sh
# Prints a Python that the locked packages have wheels for. $PYTHON is tried first.
for python in "${PYTHON:-}" python3.11 python3.12 python3; do
  if "$python" -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null; then
    echo "$python"
    exit
  fi
done
exit 1
