"""Why jobs wait: from a cluster, a log or a dump, under arcfold or under ARC."""
