"""Reports from the job history: `jobs`, `usage`, and the story of a run."""
