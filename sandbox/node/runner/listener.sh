#!/bin/bash
# Stands in for Runner.Listener, with its exit codes. sandbox/node/runners.py is the other end.

exec 3<>"/dev/tcp/$RUNNER_SERVICE" || exit 2
trap 'echo terminated >&3; exit 0' TERM
echo "$ACTIONS_RUNNER_INPUT_JITCONFIG" >&3

while read -r word <&3; do
    case $word in
    connected)
        echo "Listening for Jobs"
        ;;
    finished)
        echo "Job completed"
        exit 0
        ;;
    deregistered)
        echo "The runner registration has been deleted from the server."
        exit 0
        ;;
    refused)
        echo "An error occurred: the JIT config is unknown, or was used before."
        exit 1
        ;;
    deprecated)
        echo "An error occurred: Runner version v2.300.0 is deprecated and cannot receive messages."
        if [[ $ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE == 1 ]]; then
            exit 7
        fi
        exit 1
        ;;
    grow)
        # To 1 GiB and no further, in case the container has no limit.
        ballast=x
        for _ in {1..30}; do
            ballast+=$ballast
        done
        ;;
    esac
done
exit 1
