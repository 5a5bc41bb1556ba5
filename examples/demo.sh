#!/bin/sh
# Finds why a model fails in float16, repairs it, and checks the repair.
#
#   demo.sh FOLDER FIXED.onnx      FOLDER holds model.onnx and samples/
set -eu

plumb=${PLUMB:-build/plumb}
model=$1/model.onnx
samples=$1/samples
fixed=$2

# step STATUS EXPLANATION ARGUMENT...: runs plumb, and stops unless it ends with that status.
step() {
  expected=$1
  printf '\n# %s\n' "$2"
  shift 2
  echo "\$ plumb $*"
  status=0
  "$plumb" "$@" || status=$?
  if [ "$status" != "$expected" ]; then
    echo "The demo expected exit status $expected, but got $status." >&2
    exit 1
  fi
}

mkdir -p "$(dirname "$fixed")"
rm -f "$fixed"

step 1 "Does the model survive float16?" \
  check "$model" --precision fp16 --input "$samples"
step 0 "It does not, so ask for a repair." \
  fix "$model" --precision fp16 --input "$samples" -o "$fixed"
step 0 "Check the repaired file against the original." \
  check "$fixed" --reference "$model" --input "$samples"
