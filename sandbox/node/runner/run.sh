#!/bin/bash
# Stands in for the wrapper of GitHub's runner, and exits as that does: nearly always with 0.

trap 'kill "$listener"; wait "$listener"; exit 143' TERM

while true; do
    "${0%/*}/listener.sh" &
    listener=$!
    wait "$listener"
    code=$?
    if ((code != 2)); then
        break
    fi
    echo "The listener will be started again in 5 seconds."
    sleep 5
done

echo "The listener exited with code $code."
if ((code == 7)); then
    exit 7
fi
exit 0
