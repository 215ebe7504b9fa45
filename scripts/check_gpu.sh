#!/usr/bin/env bash
# Every check and timing that needs a GPU. It needs only torch, NumPy, Matplotlib, pytest and scikit-learn.
#
#     DATA_DIR=data scripts/check_gpu.sh [tests] [steps] [mnist] [cifar10]      (by default, all four parts)
set -euo pipefail
data=$(realpath "${DATA_DIR:-data}")
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "torch sees no GPU")'

for part in ${*:-tests steps mnist cifar10}; do
  case $part in
    tests) python -m pytest -q -o addopts= -m gpu tests/training ;; # the usual options need pytest-xdist
    steps) python scripts/benchmark.py training --device cuda --p 0.1 0.5 ;;
    mnist) time DATASETS=mnist PS=0.1 scripts/table1.sh --data-dir "$data" ;;
    cifar10) time DATASETS=cifar10 PS=0.5 ALGORITHMS=m-prl SEEDS=0 scripts/table1.sh --data-dir "$data" ;;
    *) echo "unknown part: $part" >&2; exit 2 ;;
  esac
done
