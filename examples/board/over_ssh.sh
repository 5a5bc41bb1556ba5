#!/bin/sh
# Runs a model on another machine, for `plumb check --on`:
#
#   plumb check model.onnx --input samples/ \
#     --on "exec:examples/board/over_ssh.sh user@board 'python3 run_model.py onnxruntime'"
#
# The second argument is a command for the board's shell. It gets MODEL.onnx IN_DIR OUT_DIR, as
# python/runners/run_model.py does. ssh must log in without asking for a password.
set -eu

host=$1 command=$2 model=$3 inputs=$4 outputs=$5
cannot_run=78 # Tells plumb that the failure is not the model's.

archive=$(mktemp)
trap 'rm -f "$archive"' EXIT

# One connection does it all: the job goes in on standard input, and the results come back on
# standard output, even if the runtime fails. The model's weights may be in a second file.
remote="
  work=\$(mktemp -d) && trap 'rm -rf \"\$work\"' EXIT && trap 'exit 1' HUP PIPE TERM &&
    tar -C \"\$work\" -xf - && mkdir \"\$work/out\" || exit $cannot_run
  export PLUMB_PRECISION=${PLUMB_PRECISION:-fp32} PLUMB_TIMING=${PLUMB_TIMING:-0}
  timeout -s KILL ${PLUMB_TIMEOUT:-1800} \
    $command \"\$work/$(basename "$model")\" \"\$work/$(basename "$inputs")\" \"\$work/out\" >&2
  status=\$?
  tar -C \"\$work/out\" -cf - .
  exit \$status"

status=0
(cd "$(dirname "$model")" && tar -cf - "$(basename "$model")"* "$(basename "$inputs")") |
  ssh -o BatchMode=yes "$host" "$remote" > "$archive" || status=$?

# ssh's own failures end with 255.
if [ "$status" = 255 ]; then
  exit $cannot_run
fi
mkdir -p "$outputs"
tar -C "$outputs" -xf "$archive" || true
exit "$status"
