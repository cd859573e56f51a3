#!/bin/bash
# One task of a sweep that is shared out over a Slurm array. Its arguments are qeval sweep's:
#
#   job=$(sbatch --parsable --array=1-4 sweep.sbatch model.gguf --formats all)
#   sbatch --dependency=afterany:$job --wrap "qeval report parts-$job/*.json --out report"
#
# A task that is requeued resumes from the cache.
#SBATCH --job-name=qeval
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

part=parts-$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID.json
mkdir -p "$(dirname "$part")"
qeval sweep "$@" --shard auto --threads "$SLURM_CPUS_ON_NODE" --json >"$part.tmp"
mv "$part.tmp" "$part"
