# One Slurm array task for each job or batch of jobs. Select the partition with hydra.launcher.partition=...
defaults:
  - submitit_slurm

# cpus_per_task, mem_gb and gpus_per_node default to the requirements of the sweep's largest task.
timeout_min: 240
# A job that times out is requeued up to this many times, and resumes from its checkpoint.
max_num_timeout: 20
setup:
  - export OMP_NUM_THREADS=${threads} OPENBLAS_NUM_THREADS=${threads} MKL_NUM_THREADS=${threads}
