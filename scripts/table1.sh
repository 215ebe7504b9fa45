#!/usr/bin/env bash
# Train and evaluate the grid of Table 1 of arXiv:2305.18779, and print it beside the paper's figures.
#
#     scripts/table1.sh [FLAGS OF net train, such as --data-dir DIR or --recipe paper]
#
# The variables below choose a part of the grid. Run it again to continue: finished runs are not repeated.
set -euo pipefail

runs=()
for dataset in ${DATASETS:-mnist cifar10}; do
  for p in ${PS:-0.01 0.1 0.3 0.5}; do
    for algorithm in ${ALGORITHMS:-m-prl prl}; do
      for seed in ${SEEDS:-0 1 2}; do
        runs+=("$(python -m varsolve net train --dataset "$dataset" --p "$p" --algorithm "$algorithm" --seed "$seed" --resume "$@")")
      done
    done
  done
done
python -m varsolve net table "${runs[@]}"
