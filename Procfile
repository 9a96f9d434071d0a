watcher: arcfold watch
listener: arcfold listen
worker: arcfold work
