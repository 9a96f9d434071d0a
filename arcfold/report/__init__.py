"""The read model: sets, runners, jobs and findings, from a log, a cluster or a dump."""
