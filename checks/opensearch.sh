#!/usr/bin/env bash
# Runs a command beside a fresh OpenSearch on loopback, whose address it gets in OPENSEARCH_ADDRESS.
#
#   checks/opensearch.sh OPENSEARCH_HOME COMMAND...
#
# HEAP sets its memory (1g). It needs curl and python3, and as root it runs OpenSearch as nobody.
set -euo pipefail
home=$(dirname "$(dirname "$(realpath "$1/bin/opensearch")")")
[[ -d $1/lib/jvm ]] && export JAVA_HOME=$1/lib/jvm
shift
dir=$(mktemp -d)
cp -r "$home/config" "$dir/config"
mkdir "$dir/logs"
chmod -R a+rwX "$dir"
read -r port transport < <(python3 -c '
import socket
print(*[s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]])')
as=()
((EUID == 0)) && as=(setpriv --reuid=nobody --regid=nogroup --clear-groups)

OPENSEARCH_PATH_CONF=$dir/config OPENSEARCH_TMPDIR=$dir OPENSEARCH_JAVA_OPTS="-Xms${HEAP:-1g} -Xmx${HEAP:-1g}" \
  "${as[@]}" "$home/bin/opensearch" -Ediscovery.type=single-node -Enetwork.host=127.0.0.1 \
  -Ehttp.port="$port" -Etransport.port="$transport" -Epath.data="$dir/data" -Epath.logs="$dir/logs" \
  -Ecluster.routing.allocation.disk.threshold_enabled=false >"$dir/output" 2>&1 &
server=$!
trap 'kill $server 2>/dev/null; wait $server || true; rm -rf "$dir"' EXIT

export OPENSEARCH_ADDRESS=127.0.0.1:$port
until curl -fs --noproxy '*' -o /dev/null "http://$OPENSEARCH_ADDRESS/_cluster/health?wait_for_status=yellow"; do
  if ! kill -0 $server 2>/dev/null || ((SECONDS > 180)); then
    cat "$dir/output" >&2
    exit 1
  fi
  sleep 0.5
done
"$@"
