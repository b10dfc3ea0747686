#!/usr/bin/env bash
# Run one sweep on a one-node Slurm cluster, and compare its tables with a local run's.
#
# Needs Debian's slurmctld, slurmd, slurm-client and munge, the project's `cluster` extra, and root.
# The daemons listen on loopback, keep their state in a temporary directory and end with this script.
# Arguments, if any, replace the sweep.
set -euo pipefail

python=${PYTHON:-python}
port=${SLURM_PORT:-16817}
sweep=("$@")
[ $# -gt 0 ] || sweep=(dataset=integer_sep,orthonormal order=cyclic,adversarial trials=50)

scratch=$(mktemp -d)
daemons=()
clean_up() {
  status=$?
  [ $status -eq 0 ] || tail -n 15 "$scratch"/*.log >&2 || true
  [ ${#daemons[@]} -eq 0 ] || kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$scratch"
  exit $status
}
trap clean_up EXIT

wait_until() {
  for _ in $(seq 100); do
    "$@" && return
    sleep 0.2
  done
  echo "timed out waiting for: $*" >&2
  return 1
}
is_node_idle() { [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; }

chmod 755 "$scratch"
mkdir "$scratch/state" "$scratch/spool"
host=$(hostname -s)
export SLURM_CONF=$scratch/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=fastptron
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=main Nodes=$host Default=YES State=UP
CONF

mungekey --create --keyfile="$scratch/munge.key"
munged --foreground --socket="$scratch/munge.socket" --key-file="$scratch/munge.key" \
  --pid-file="$scratch/munged.pid" --seed-file="$scratch/munged.seed" >"$scratch/munged.log" 2>&1 &
daemons+=($!)
wait_until test -S "$scratch/munge.socket"
slurmctld -D >"$scratch/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D >"$scratch/slurmd.log" 2>&1 &
daemons+=($!)
wait_until is_node_idle

"$python" -m runner -m "${sweep[@]}" report=false out="$scratch/slurm" hydra/launcher=submitit_slurm
scontrol --oneliner show jobs | grep -o 'JobId=[0-9]* .*JobState=[A-Z]*' | sed 's/ .* / /'
"$python" -m runner -m "${sweep[@]}" report=false summary=false out="$scratch/local"

for table in "$scratch"/local/*.csv; do
  cmp "$table" "$scratch/slurm/$(basename "$table")"
done
echo "Slurm's tables are identical to the local run's."
