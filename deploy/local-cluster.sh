#!/usr/bin/env bash
# Trains a job on a cluster of processes on this machine.
#
#   deploy/local-cluster.sh WORKERS --config job.toml [more flags of adsl-coordinator]
#
# ADSL_BIN is the binaries' folder, if they are not on the PATH. ADSL_COORDINATOR is the address to use.
set -euo pipefail

if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 WORKERS --config job.toml [FLAGS]" >&2
  exit 2
fi
workers=$1
shift

PATH=${ADSL_BIN:+$ADSL_BIN:}$PATH
address=${ADSL_COORDINATOR:-127.0.0.1:7050}
threads=$(($(getconf _NPROCESSORS_ONLN) / workers))
# Other users of this machine can reach loopback too.
ADSL_TOKEN=${ADSL_TOKEN:-$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')}
export ADSL_TOKEN

trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
for ((worker = 1; worker <= workers; worker++)); do
  adsl-worker --coordinator "$address" --threads $((threads > 0 ? threads : 1)) --name "local-$worker" &
done
adsl-coordinator --listen "$address" --workers "$workers" "$@" &
wait $!
