# Takes Redis's folder and the bytes that it may take. Redis loads its files whatever its maxmemory, so files that
# outgrow the memory limit would have it killed at every start. This loads them on trial, and drops them if they do.
cd "$1" && [ -d appendonlydir ] || exit 0
socket="${TMPDIR:-/tmp}/trial.sock"
redis-server --port 0 --unixsocket "$socket" --dir . --save "" --appendonly yes --loglevel warning &
server=$!
trap 'kill -KILL $server; exit 1' TERM
loading=1
while [ "$loading" = 1 ] && kill -0 $server 2>/dev/null; do
  sleep 0.02
  used=0
  for line in `redis-cli -s "$socket" info memory persistence 2>/dev/null | tr -d '\r'`; do
    case $line in
      used_memory:*) used=${line#*:} ;;
      loading:*) loading=${line#*:} ;;
    esac
  done
  if [ "$used" -gt "$2" ]; then
    echo "The history takes over $2 bytes, so it is dropped. To keep it, lower the retention before the memory limit."
    too_large=1 loading=0
  fi
done
kill -KILL $server 2>/dev/null
wait $server 2>/dev/null
[ -z "$too_large" ] || rm -r appendonlydir
