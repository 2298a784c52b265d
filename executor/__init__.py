"""Running workflows: cache keys, the result cache, scheduling, the job queue and workers."""
